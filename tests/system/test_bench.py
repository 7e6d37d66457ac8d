"""The benchmark's rig works. Nothing here depends on how fast anything is."""

import asyncio
import json
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import pytest

from bench import __main__ as command
from bench import gateway, parsers, publish, targets
from bench.rig import loads, programs, report, services
from bench.rig.options import SIZES, Options
from bench.rig.run import started
from bench.rig.slow_disk import SYNC_MS, slow_disk
from tests.support.cli import COMMAND


def test_every_message_is_answered_and_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_RELEASE", str(COMMAND))
    names = ["clawtrio", "release", "durable"]
    rows = gateway.measure(Options("smoke", ["chats"], names))
    assert [row for row in rows if "failed" in row] == []
    assert [row["program"] for row in rows if row["figure"] == loads.CHATS_CPU] == names

    report.save({"machine": "A <board>", "arguments": "", "rows": {"gateway": rows}, "not_run": {}}, tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["rows"]["gateway"] == rows
    assert loads.CHATS_CPU in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "Over the release" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "clawtrio" in ElementTree.parse(tmp_path / "results.svg").getroot().itertext()


def figures_of(load, program, scratch):
    return asyncio.run(load(partial(started, program, scratch), SIZES["smoke"]))


def test_sessions_are_read_back_after_a_clean_stop(tmp_path):
    [ratio] = figures_of(loads.sessions, "clawtrio", tmp_path)[loads.READ_BACK]
    assert ratio > 0


def test_the_slow_disk_counts_every_sync_and_takes_one_at_a_time(tmp_path):
    script = """
import os, sqlite3, threading, time
db = sqlite3.connect("db", isolation_level=None)
db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
db.executescript("PRAGMA synchronous = FULL; INSERT INTO t VALUES (1)")
file = os.open("file", os.O_CREAT | os.O_WRONLY)
threads = [threading.Thread(target=sync, args=[file]) for sync in (os.fsync, os.fdatasync) * 2]
began = time.monotonic()
for step in ("start", "join"):
    for thread in threads:
        getattr(thread, step)()
print(time.monotonic() - began, flush=True)
os._exit(0)
"""
    with slow_disk(tmp_path) as disk:
        seconds = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=disk.env)
        # SQLite syncs its log, and the first time the log's folder too.
        assert disk.syncs == 4 + 2
    assert float(seconds) * 1000 >= 4 * SYNC_MS


def test_writes_that_wait_for_the_stop_count_and_those_of_every_stop_do_not(tmp_path, monkeypatch):
    script = tmp_path / "floor_that_puts_off.py"
    script.write_text(f"""
import os, sys
sys.path[0] = {str(programs.SHIMS)!r}
import bare_calls, durable_floor
messages = sum(len(history) // 2 for history in bare_calls.histories.values())
with open("put-off", "wb") as file:
    file.write(bytes(2**20 * (2 + messages)))
""")

    def program(home, services):
        [python, _, *arguments], env = programs.durable(home, services)
        return [python, script, *arguments], env

    monkeypatch.setitem(programs.PROGRAMS, "durable", program)
    assert 1024 < figures_of(loads.quiet_writes, "durable", Options.scratch)[loads.QUIET_DISK] < 1536


def test_the_gateway_answers_with_either_http_parser():
    rows = parsers.measure(Options("smoke"))
    assert len(rows) == len(parsers.LOADS)
    assert all(row["h11, ms"] > 0 and row["httptools, ms"] > 0 for row in rows)


def test_the_page_gets_each_figure_once_and_a_verdict_for_each_target(tmp_path):
    def run(figure, **samples):
        rows = [report.summary(figure, *each) for each in samples.items()]
        return {"machine": "A board", "arguments": "gateway", "rows": {"gateway": rows}}

    def published(*runs):
        publish.publish(runs, tmp_path)
        rows = [line.split("|")[1:-1] for line in page.read_text(encoding="utf-8").splitlines()]
        return [[cell.strip() for cell in row] for row in rows if row]

    page = tmp_path / "reference" / "performance.md"
    page.parent.mkdir()
    page.write_bytes((publish.ROOT / "docs" / "reference" / page.name).read_bytes())
    cpu = run(loads.CHATS_CPU, clawtrio=[2, 3, 9], release=[77], durable=[1], nanobot=[150], openclaw=[300])
    rows = published(cpu, run(loads.IDLE_RSS, clawtrio=[39], openclaw=[900]))
    assert [row for row in rows if row[0] in (loads.IDLE_RSS, loads.CHATS_CPU)] == [
        [loads.IDLE_RSS, "39", "at most 39", "met", "openclaw 900"],
        [loads.CHATS_CPU, "3 (2 to 9)", "1", "150", "300"],
    ]
    assert [targets.OVER_FLOOR, "3", "at most 2", "**missed**", ""] in rows
    assert [targets.UNDER_NANOBOT, "50", "at least 45", "met", ""] in rows
    assert [loads.SLOW_WAIT, "", "at most 2.5", "not measured", ""] in rows
    assert "openclaw" in ElementTree.parse(tmp_path / "images" / "performance.svg").getroot().itertext()

    # A ratio never sets one run's figure against another's.
    rows = published(cpu, run(loads.CHATS_CPU, clawtrio=[2], durable=[1]))
    assert [row[1] for row in rows if row[0] in (targets.OVER_FLOOR, targets.UNDER_NANOBOT)] == ["2", "50"]

    with pytest.raises(SystemExit, match="no answer"):
        published(cpu | {"rows": {"gateway": [{"program": "clawtrio", "failed": "no answer"}]}})


def test_a_message_without_its_answer_fails_the_run(tmp_path):
    async def ask_for_a_tool():
        async with started("durable", tmp_path) as run:
            run.services.patience_seconds = 0.5
            await run.talk(run.new_chats(1), 1, loads.TWO_TOOLS)  # The floor has none.

    with pytest.raises(services.Unanswered, match="got no answer"):
        asyncio.run(ask_for_a_tool())


def test_a_benchmark_that_cannot_run_says_why(tmp_path, capsys):
    assert command.main(["gateway", "--scratch", str(tmp_path / "missing"), "--out", str(tmp_path)]) == 0
    assert "Cannot run here" in capsys.readouterr().out
