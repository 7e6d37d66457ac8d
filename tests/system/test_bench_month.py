"""One brief day of the `month` benchmark, in which each kind of work happens once."""

from bench import month
from bench.household.life import Life
from bench.rig.options import Options


def test_each_kind_of_work_is_done_and_the_memory_reported():
    *figures, last = month.measure(Options("smoke"))
    assert "failed" not in last, last["failed"]
    assert all(f" {kind} 1" in last["note"] for kind, _ in Life.A_DAY)
    assert {month.END_RSS, month.GAINED} <= {row["figure"] for row in figures}
