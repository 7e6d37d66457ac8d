"""A disk that fills, or refuses every write, under the real gateway."""

import json
import resource
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from importlib import import_module

import pytest

from clawtrio.app import with_core
from clawtrio.config import config_from_dict
from clawtrio.errors import UserError
from clawtrio.journal import marks
from clawtrio.registry import CHANNELS
from tests.fakes.model import Reply
from tests.fakes.whatsapp import FakeWhatsApp
from tests.support import cli
from tests.support import gateway as gateway_module
from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat, echo, is_alert
from tests.system.storage.disks import SmallDisk, wrapper

TURN_SECONDS = 5
NO_DRAFTS = {"telegram": {"streamMode": "off"}}


@pytest.fixture
def disk_at(tmp_path, monkeypatch):
    def mount(folder):
        disk = stack.enter_context(closing(SmallDisk(folder)))
        command = wrapper(tmp_path / "enter", *disk.enter, cli.COMMAND)
        monkeypatch.setattr(gateway_module, "COMMAND", command)
        monkeypatch.setattr(cli, "COMMAND", command)
        return disk

    with ExitStack() as stack:
        yield mount


@pytest.fixture
def disk(gateway, disk_at):
    """It holds the state directory. The config and the token stay where the test can reach them."""
    disk = disk_at(gateway.home / "disk")
    gateway.env |= {
        "CLAWDBOT_STATE_DIR": str(disk.folder / "state"),
        "CLAWDBOT_CONFIG_PATH": str(gateway.state / "clawdbot.json"),
        "CLAWDBOT_OAUTH_DIR": str(gateway.state / "credentials"),
    }
    return disk


def storage_problem(gateway):
    with gateway.api() as api:
        return api.call("health").get("storageProblem")


def test_no_channel_acknowledges_on_a_full_disk_and_all_recover(gateway, disk, model, request):
    stack = ExitStack()
    request.addfinalizer(stack.close)
    drivers = [
        import_module(f"tests.channels.contract.{name}_driver").Driver(stack, gateway.home)
        for name in CHANNELS
    ]
    for driver in drivers:
        gateway.env |= driver.environment()
    model.respond = echo
    gateway.config["channels"] = {driver.channel: driver.section() for driver in drivers}
    gateway.config["people"] = {"one": {"ids": [f"{driver.channel}:{driver.user_id}" for driver in drivers]}}
    gateway.start(session={"dmScope": "per-channel-peer"}, hooks={"enabled": True, "token": "hook-token"})

    def answers(driver, posted):
        return [shown.text for shown in driver.shown(posted.chat_id) if not is_alert(shown.text)]

    for driver in drivers:
        gateway.wait_for_log(f"{driver.channel}/default is connected")
        wait_until(driver.is_listening)
        posted = driver.dm("before")
        wait_until(lambda: answers(driver, posted) == ["re: before"])  # noqa: B023
    with gateway.api() as api:
        wait_until(lambda: not api.call("queue.list")["waitingReplies"])

    disk.fill()
    waiting = {driver: driver.dm("while full") for driver in drivers}
    for driver, posted in waiting.items():
        gateway.wait_for_log(f"{driver.channel}/default failed: The journal")
        assert not (driver.acknowledges and driver.is_acknowledged(posted)), driver.channel
    hook = gateway.http("POST", "/hooks/agent", {"message": "x"}, {"Authorization": "Bearer hook-token"})
    assert hook.status == 503
    health = gateway.cli("health")
    assert (health.returncode, "Make room on the disk" in health.stdout) == (1, True)

    wait_until(lambda: any("Make room" in m.text for d, p in waiting.items() for m in d.shown(p.chat_id)))

    disk.free()
    for driver, posted in waiting.items():
        wait_until(lambda: answers(driver, posted) == ["re: before", "re: while full"], 60)  # noqa: B023
    assert storage_problem(gateway) is None


def test_whatsapp_loses_nothing_that_arrives_as_its_own_disk_fills(gateway, disk, model):
    """Its library has confirmed a message by the time that we find the disk full."""
    model.respond = echo
    with FakeWhatsApp(gateway.home) as whatsapp:
        phone, user = whatsapp.add_phone(disk.files / "whatsapp"), "+15550100001"
        gateway.env |= whatsapp.environment
        gateway.config["channels"] = {
            "whatsapp": {"authDir": str(disk.folder / "whatsapp"), "allowFrom": [user]}
        }
        gateway.start().wait_for_log("whatsapp/default is connected")
        disk.fill()
        sent = [f"message {number}" for number in range(10)]
        for text in sent:
            phone.dm(user, text)
        gateway.wait_for_log("whatsapp/default failed")
        disk.free()
        wait_until(lambda: model.requests and sent[-1] in model.requests[-1].all_text, 60)
        assert [text for text in sent if text not in model.requests[-1].all_text] == []
        gateway.stop()


def test_an_answer_waits_for_room_in_its_transcript(gateway, disk_at, bot, model):
    disk, chat, answer = disk_at(gateway.state / "agents"), Chat(bot, 1001), "word " * 700 + "end"
    gateway.start(channels=NO_DRAFTS, agents={"defaults": {"timeoutSeconds": TURN_SECONDS}})
    model.script("first")
    chat.ask("one")
    go_on = chat.begin_slow_turn(model, "two", answer=answer)
    disk.fill()
    go_on.set()
    gateway.wait_for_log("its turn waits")
    assert "No space left" in storage_problem(gateway)
    time.sleep(TURN_SECONDS)
    chat.wait_for_alerts("No space left")
    disk.free()

    assert chat.wait_for(answer) == ["first", answer]
    assert len(model.requests) == 2
    (transcript,) = disk.files.glob("main/sessions/*.jsonl*")
    assert len([json.loads(line) for line in transcript.read_text().splitlines()]) == 5


@pytest.fixture
def limit(gateway, monkeypatch):
    """No mount can turn read-only under open files, so a file size limit of 0 fails each write instead."""
    # The limit would stop the log too, were it a file.
    through_pipe = wrapper(gateway.home / "piped", "bash", "-c", 'exec "$0" "$@" > >(cat) 2>&1', cli.COMMAND)
    monkeypatch.setattr(gateway_module, "COMMAND", through_pipe)
    return lambda size: resource.prlimit(
        gateway.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
    )


def test_without_a_cap_an_answer_outlasts_a_disk_that_refuses_its_usage(gateway, bot, model, limit):
    chat = Chat(bot, 1001)
    gateway.start(channels=NO_DRAFTS)
    go_on = chat.begin_slow_turn(model, "one", answer="answer")
    limit(0)
    go_on.set()
    gateway.wait_for_log("A record was not stored")
    limit(resource.RLIM_INFINITY)
    assert chat.wait_for("answer") == ["answer"]
    assert len(model.requests) == 1


def test_a_disk_that_keeps_refusing_writes_gets_no_message_parked(gateway, bot, model, limit):
    """Under a cap, a turn whose usage cannot be stored begins again."""
    chat = Chat(bot, 1001)
    gateway.start(channels=NO_DRAFTS, agents={"defaults": {"budget": {"dailyTokens": 10**6}}})
    holds = [threading.Event() for _ in range(4)]
    model.script(*(Reply("answer", hold=hold) for hold in holds))
    chat.write("one")
    for number, hold in enumerate(holds[:3], 1):
        model.wait_for_requests(number)
        limit(0)
        hold.set()
        wait_until(lambda: gateway.log.count("no message is accepted") == number)  # noqa: B023
        assert "read-only" in storage_problem(gateway)
        limit(resource.RLIM_INFINITY)
    holds[3].set()
    assert chat.wait_for("answer") == ["answer"]


def test_a_command_that_the_disk_refuses_midway_ends_with_a_plain_error(tmp_path):
    async def write_too_much(core, nursery):
        await core.queue.read(lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
        await core.queue.transact(lambda tx: marks.put(tx.db, "large", "x" * 10**6))

    with pytest.RaisesGroup(pytest.RaisesExc(UserError, match="Make room on the disk"), allow_unwrapped=True):
        with_core(config_from_dict({}, environ=cli.clean_env(tmp_path)), write_too_much)


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_start_on_a_bad_disk_is_one_that_systemd_repeats(gateway, disk, bot, model, fault):
    model.respond = echo
    chat = Chat(bot, 1001)
    gateway.start(channels=NO_DRAFTS)
    chat.ask("one")
    gateway.stop()
    disk.fill() if fault == "full" else disk.remount("ro")
    chat.write("two")

    assert gateway.start(wait=False).process.wait(30) == 1
    assert "has room and is not read-only" in gateway.log or "Read-only file system" in gateway.log
    if fault == "read-only":
        rescued = gateway.cli_json("backup", gateway.home / "rescue.tar.gz")
        assert rescued["problems"] == []
        assert b"0/journal.sqlite3" in subprocess.check_output(["tar", "tf", rescued["archive"]])

    disk.free() if fault == "full" else disk.remount("rw")
    gateway.start()
    assert chat.wait_for("re: two") == ["re: one", "re: two"]
