"""The benchmark's rig works. Nothing here depends on how fast anything is."""

import asyncio
import json
from xml.etree import ElementTree

import pytest

from bench import __main__ as command
from bench import gateway, parsers, publish
from bench.rig import loads, report, services
from bench.rig.options import Options
from bench.rig.run import started
from tests.support.cli import COMMAND


def test_every_message_is_answered_and_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_RELEASE", str(COMMAND))
    programs = ["clawtrio", "release", "durable"]
    rows = gateway.measure(Options("smoke", ["chats", "sessions"], programs))
    assert [row for row in rows if "failed" in row] == []
    assert [row["program"] for row in rows if row["figure"] == loads.CHATS_CPU] == programs
    assert any(row["figure"].endswith("CPU against 10, times") for row in rows)

    report.save({"machine": "A <board>", "size": "smoke", "rows": {"gateway": rows}, "not_run": {}}, tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["rows"]["gateway"] == rows
    assert loads.CHATS_CPU in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "Over the release" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "clawtrio" in ElementTree.parse(tmp_path / "results.svg").getroot().itertext()


def test_the_gateway_answers_with_either_http_parser():
    rows = parsers.measure(Options("smoke"))
    assert len(rows) == len(parsers.LOADS)
    assert all(row["h11, ms"] > 0 and row["httptools, ms"] > 0 for row in rows)


def test_the_page_gets_a_verdict_for_each_target(tmp_path):
    def run(*figures):
        rows = [report.summary(*figure) for figure in figures]
        return {"machine": "A board", "arguments": "gateway", "rows": {"gateway": rows}}

    def verdicts(*runs):
        publish.publish(runs, tmp_path)
        lines = page.read_text(encoding="utf-8").splitlines()
        first = next(n for n, line in enumerate(lines) if line.startswith("| CPU a message, 25 chats"))
        return [line.split("|")[-2].strip() for line in lines[first : first + 4]]

    page = tmp_path / "reference" / "performance.md"
    page.parent.mkdir()
    page.write_bytes((publish.ROOT / "docs" / "reference" / page.name).read_bytes())
    cpu = {"clawtrio": [2, 3, 9], "durable": [1], "nanobot": [90], "clawdbot": [300]}
    rates = {"clawtrio": [200], "nanobot": [10], "clawdbot": [2]}
    earlier = run(
        *((loads.CHATS_CPU, *each) for each in cpu.items()),
        *((loads.ONE_CORE_RATE, *each) for each in rates.items()),
    )
    assert verdicts(earlier) == ["met: 30x", "**missed**: 3x", "**missed**: 20x", "not measured"]
    assert verdicts(earlier, run((loads.CHATS_CPU, "clawtrio", [2])))[:2] == ["met: 45x", "met: 2x"]
    assert (tmp_path / "images" / "performance.svg").exists()


def test_a_message_without_its_answer_fails_the_run(tmp_path, monkeypatch):
    async def ask_for_a_tool():
        async with started("durable", tmp_path) as run:
            monkeypatch.setattr(services, "PATIENCE_SECONDS", 0.5)
            await run.talk(run.new_chats(1), 1, loads.TWO_READS)  # The floor has none.

    with pytest.raises(services.Unanswered, match="got no answer"):
        asyncio.run(ask_for_a_tool())


def test_a_benchmark_that_cannot_run_says_why(tmp_path, capsys):
    assert command.main(["gateway", "--scratch", str(tmp_path / "missing"), "--out", str(tmp_path)]) == 0
    assert "Cannot run here" in capsys.readouterr().out
