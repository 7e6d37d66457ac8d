"""What the gateway and the slower commands import. A module holds its memory until the process ends."""

import re

import pytest

from tests.support.cli import run_cli
from tests.system.e2e.chats import Chat

TRACE = {"PYTHONPROFILEIMPORTTIME": "1"}
# Each is for a feature that a chat in plain text does not use.
UNUSED = """
    argparse asyncio cronsim cryptography docker email h11 http PIL regex trio_websocket
    webencodings wsproto yaml
    clawtrio.automation.cron clawtrio.children clawtrio.gateway.methods clawtrio.json_salvage
    clawtrio.media.documents clawtrio.people.explain clawtrio.removal clawtrio.runtime.turn.commands.run
    clawtrio.small clawtrio.tools.exec.allowlist clawtrio.tools.memory.notes clawtrio.tools.web.fetch
    clawtrio.wizard clawtrio.agent.compaction clawtrio.channels.telegram.uploads clawtrio.media.pictures
    clawtrio.tools.host_process
"""


def imported(log):
    return set(re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE))


def test_a_gateway_that_has_answered_holds_no_feature_that_it_did_not_use(gateway, bot):
    gateway.env |= TRACE
    gateway.start()
    Chat(bot, 1001).ask("hello")
    modules = imported(gateway.log)
    assert "clawtrio.channels.telegram.polling" in modules
    assert [name for name in UNUSED.split() if name in modules] == []


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("skills list", {"trio", "sqlite3", "yaml"}),
        ("doctor", {"wsproto", "clawtrio.runtime.queue.work_queue"}),
    ],
)
def test_a_command_leaves_out_what_it_does_not_use(tmp_path, command, unused):
    modules = imported(run_cli(tmp_path, *command.split(), env=TRACE).stderr)
    assert "clawtrio.config" in modules
    assert not modules & unused
