"""Writes tests/data/state-<version>/ by running this version: `python -m tests.system.storage.write_state`.

Every later version must open it, so run this only until the version is released.
"""

import re
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from clawtrio import __version__
from clawtrio.backup.moving import PathRewriter
from clawtrio.journal import marks, unsynced
from clawtrio.journal.schema import changing
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import Gateway, wait_until
from tests.system.e2e.chats import Chat, do, obey, query, wait_until_nothing_is_owed

DATA = Path(__file__).parents[2] / "data"
HOME = "/home/user"
CONFIG = {
    "models": {
        "providers": {
            "fake": {
                "baseUrl": "${MODEL_URL}",
                "api": "openai-completions",
                "models": [{"id": "small", "reasoning": True}],
            }
        }
    },
    "agents": {
        "defaults": {"model": "fake/small"},
        "list": [{"id": "main", "default": True}, {"id": "work"}],
    },
    "bindings": [{"agentId": "work", "match": {"channel": "telegram", "peer": {"kind": "dm", "id": "1002"}}}],
    "session": {"dmScope": "per-channel-peer", "reset": {"mode": "idle", "idleMinutes": 50_000_000}},
    "messages": {"queue": {"debounceMs": 0, "mode": "followup"}},
    "gateway": {"auth": {"token": "${API_TOKEN}"}},
    "channels": {
        "telegram": {
            "apiRoot": "${TELEGRAM_URL}",
            "botToken": "${BOT_TOKEN}",
            "allowFrom": [1001, 1002, 1003],
            "streamMode": "off",
        }
    },
}
MODEL_KEY = "not-a-real-key"
# A paired device's token, which is random.
_TOKEN = re.compile(rb'("token": ")[0-9a-f]{32}')


class Household(Gateway):
    """The config takes all that differs from run to run out of the environment."""

    token = "api-token"

    def __init__(self, home, model, telegram, bot):
        super().__init__(home, {})
        self.config = CONFIG
        self.env = {
            "MODEL_URL": model.provider()["baseUrl"],
            "TELEGRAM_URL": telegram.url,
            "BOT_TOKEN": bot.token,
            "API_TOKEN": self.token,
            "CLAWDBOT_GATEWAY_PORT": str(self.port),
        }


def live(gateway, bot, model):
    """Leave something in every store, and die owing an answer and a reply."""
    gateway.configure()
    for agent in ("main", "work"):
        stored = gateway.cli("models", "auth", "fake", "--no-check", "--agent", agent, stdin=MODEL_KEY)
        assert stored.returncode == 0, stored.stderr
    gateway.start()
    home, work, blocked, guest = (Chat(bot, number) for number in (1001, 1002, 1003, 2001))
    home.ask(do("write", path="list.txt", content="tulips"))
    work.ask("the budget is 40")
    work.ask("/think low")
    code = guest.ask("may I?").split()[-1].strip("`")
    assert gateway.cli("pairing", "approve", "telegram", code).returncode == 0
    Chat(bot, 2002).ask("and I?")
    with gateway.api(identity=gateway.home / "device.json") as api:
        schedule, payload = (
            {"kind": "cron", "expr": "0 9 29 2 *", "tz": "UTC"},
            {"kind": "agentTurn", "message": "leap"},
        )
        job = api.call(
            "cron.add", {"name": "leap day", "enabled": False, "schedule": schedule, "payload": payload}
        )
        api.call("cron.run", {"id": job["id"], "mode": "force"})
    wait_until_nothing_is_owed(gateway, bot)
    bot.fail("sendMessage", 403, "bot was blocked by the user")
    blocked.write("parked")
    gateway.wait_for_log("parked a reply")
    bot.fail("sendDocument", times=float("inf"))
    model.script("MEDIA:list.txt")
    home.write("send the list")
    wait_until(lambda: bot.calls_to("sendDocument"))
    work.begin_slow_turn(model, "interrupted")
    work.write("waiting")
    wait_until(lambda: query(gateway, "SELECT count(*) FROM inbox WHERE state = 'queued'") == [(2,)])
    stop_before_jobs_are_saved(gateway)


def stop_before_jobs_are_saved(gateway):
    """Leave the job's run in the journal alone, as a crash does."""
    file = gateway.state / "cron/jobs.json"
    jobs, recorded = file.read_bytes(), query(gateway, "SELECT * FROM marks WHERE name GLOB 'job/*'")
    assert recorded and b"lastStatus" not in jobs
    gateway.stop()
    file.write_bytes(jobs)
    with changing(gateway.state) as db:
        for name, value in recorded:
            marks.put(db, name, value)


def publish(gateway, target):
    journal = gateway.state / "journal.sqlite3"
    PathRewriter({str(gateway.home): HOME}).in_journal(journal)
    with closing(sqlite3.connect(journal)) as db:
        # The record of what was sent quotes replies, and one of those names a path.
        moved = "UPDATE sent SET sent = CAST(replace(CAST(sent AS TEXT), ?, ?) AS BLOB)"
        with db:
            db.execute(moved, (str(gateway.home), HOME))
        db.execute("VACUUM")
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(gateway.state, target, ignore=shutil.ignore_patterns("*.lock", "identity", "*.bak*"))
    for path in filter(Path.is_file, target.rglob("*")):
        if path.name != journal.name:
            content = path.read_bytes().replace(bytes(gateway.home), HOME.encode())
            path.write_bytes(_TOKEN.sub(rb"\g<1>" + b"0" * 32, content))
        assert bytes(gateway.home) not in path.read_bytes(), path
    cut_power(target)


def cut_power(state):
    """Leave one conversation in the journal alone, as a power cut may."""
    (transcript,) = state.glob("agents/work/sessions/*.jsonl")
    header, *lines = transcript.read_bytes().splitlines(keepends=True)
    with closing(sqlite3.connect(state / "journal.sqlite3")) as db, db:
        unsynced.add(db, unsynced.Row(str(transcript.relative_to(state)), len(header), b"".join(lines)))
    transcript.write_bytes(header)


def write(target):
    with tempfile.TemporaryDirectory() as home, FakeModel(obey) as model, FakeTelegram() as telegram:
        bot = telegram.add_bot(token="100:first-bot")
        with Household(Path(home).resolve(), model, telegram, bot) as gateway:
            live(gateway, bot, model)
        publish(gateway, target)


if __name__ == "__main__":
    write(DATA / f"state-{__version__}")
