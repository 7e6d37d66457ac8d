import json
from pathlib import Path

import pytest

from clawtrio.automation import run_log
from clawtrio.automation.jobs import Change, Parties
from clawtrio.automation.progress import Recorded
from clawtrio.automation.store import Store
from clawtrio.errors import UserError

RECORDED = Path(__file__).parents[1] / "data/clawdbot-state/cron"
TEXT = (RECORDED / "jobs.json").read_text()
NOW = 1798217200000


@pytest.fixture
def load(tmp_path):
    def loading(content):
        store = Store(tmp_path / "jobs.json")
        store.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return store, store.load(NOW, Recorded({}, 0))

    return loading


def test_the_originals_jobs_are_read_and_written_back_with_all_their_fields(load):
    content = json.loads(TEXT) | {"later": 1}
    content["jobs"][1]["colour"] = "green"
    store, jobs = load(json.dumps(content))
    store.save(jobs.values())
    content["jobs"][0]["state"]["timeZone"] = "Europe/Berlin"
    assert json.loads(store.path.read_text()) == content
    assert not store.has_changed()


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        TEXT.replace('"version": 1', "// it's mine {\nversion: 1").replace(": 8000", ": 8000,"),
        TEXT.replace('"enabled": true', '"enabled": "true", "description": null'),
    ],
    ids=["bom-crlf", "utf-16", "json5", "loose"],
)
def test_a_file_as_people_save_it(load, saved):
    store, jobs = load(saved)
    assert (jobs, store.problems) == (load(TEXT)[1], [])


def test_half_an_emoji_does_not_block_saving(load):
    store, jobs = load(TEXT.replace("Water the", r"\ud83c\udf31 \\ud83c \ud83c"))
    store.save(jobs.values())
    assert list(jobs.values())[1].text == "🌱 \\ud83c ? plants"


def test_a_file_cut_anywhere_loses_only_the_torn_job_and_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    first_end, second_end = TEXT.index("\n    },") + 6, TEXT.rindex("\n    }") + 6
    for cut in range(0, len(TEXT.rstrip()), 3):
        store = Store(tmp_path / str(cut) / "jobs.json")
        store.path.parent.mkdir()
        store.path.write_text(TEXT[:cut])
        if cut < first_end:
            with pytest.raises(UserError, match="is damaged"):
                store.load(NOW, Recorded({}, 0))
            assert store.path.read_text() == TEXT[:cut]
            continue
        assert len(store.load(NOW, Recorded({}, 0))) == (2 if cut >= second_end else 1)
        (copy,) = store.path.parent.glob("jobs.json.damaged-*")
        assert copy.read_text() == TEXT[:cut]
        restarted = Store(store.path)
        assert restarted.load(NOW, Recorded({}, 0)) and str(copy) in restarted.problems[0]
    copy.unlink()
    assert (restarted.has_changed(), restarted.problems) == (False, [])


def test_a_hole_in_the_first_job_spares_the_second(load):
    start = TEXT.index("Berlin")
    _, jobs = load(TEXT[:start] + "\0" * 150 + TEXT[start + 150 :])
    assert [job.name for job in jobs.values()] == ["Plants"]


def test_a_job_quoted_in_a_torn_text_is_not_taken_for_one(load):
    quoted = "{id:'x', schedule:{everyMs:60000}, payload:{text:'mine'}} and so on"
    text = TEXT.replace("Water the plants", quoted)
    assert [job.name for job in load(text[: text.index("so on")])[1].values()] == ["Morning brief"]


def test_a_job_that_cannot_be_used_is_reported_and_kept(load):
    store, jobs = load(TEXT.replace("Europe/Berlin", "Mars/Base"))
    store.save(jobs.values())
    assert len(jobs) == 1 and "'Mars/Base' is no time zone" in store.problems[0]
    assert "Mars/Base" in store.path.read_text()


@pytest.mark.parametrize(
    "content", ["[]", '{"jobs": 3}', '{"version": 2, "jobs": []}', "{" * 100_000], ids=len
)
def test_an_unreadable_file_is_never_taken_as_empty(load, content):
    with pytest.raises(UserError, match=r"jobs\.json is"):
        load(content)


def test_a_time_changed_by_hand_counts(load):
    _, jobs = load(TEXT.replace("0 7 * * *", "0 9 * * *"))
    assert next(iter(jobs.values())).state.next_run_at_ms == 1798264800000 + 2 * 3_600_000


def test_the_run_log_survives_a_torn_line_holds_each_run_once_and_stays_small(tmp_path, monkeypatch):
    path = tmp_path / "job.jsonl"
    path.write_text(next((RECORDED / "runs").iterdir()).read_text() + '{"ts":17')
    for name in "aab":
        run_log.append(path, Change(job_id="job", action="finished", run_id=name), Parties())
    assert [run.run_id for run in run_log.read(path, 10)] == [None, "a", "b"]
    monkeypatch.setattr(run_log, "MAX_BYTES", 2000)
    for number in range(100):
        run_log.append(path, Change(job_id="job", action="finished", run_id=str(number)), Parties())
    assert path.stat().st_size <= 2000
    assert [run.run_id for run in run_log.read(path, 2)] == ["98", "99"]
