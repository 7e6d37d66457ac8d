"""The project's targets, each with what was measured and a verdict."""

import math
import operator

from bench.rig import loads
from bench.rig.plot import number
from bench.rig.programs import PEERS
from bench.rig.report import by_figure, spread

HEADERS = ["Measure", "clawtrio", "Durable floor", "Best peer", "Target", "Verdict"]
SOAK = "100,000 messages, 10,000 sessions"
FLOORS = ["durable"]
UNKNOWN = "not measured"


def _verdict(holds, ratio=None):
    return ("met" if holds else "**missed**") + (f": {number(ratio)}x" if ratio else "")


def _at_most(limit, unit=""):
    return f"at most {limit:,}{unit}", lambda ours, floor, peer: _verdict(ours <= limit)


def _lead(times, word):
    def judge(ours, floor, peer):
        if not peer:
            return UNKNOWN
        lead = ours / peer if word == "more" else peer / ours
        # Rounded down, so that a near miss does not read as the target itself.
        return _verdict(lead >= times, math.floor(lead * 10) / 10 or lead)

    return f"{times}x {word} than the peer", judge


def _near_floor(times):
    def judge(ours, floor, peer):
        return _verdict(ours <= times * floor, ours / floor) if floor else UNKNOWN

    return f"within {times}x of the floor", judge


_NO_MORE = "no more than the peer", lambda ours, floor, peer: _verdict(ours <= peer) if peer else UNKNOWN

TARGETS = [
    ("CPU a message, 25 chats, instant model, ms", loads.CHATS_CPU, _lead(25, "less")),
    ("The same", loads.CHATS_CPU, _near_floor(2)),
    ("Messages a second, several accounts, one core", loads.ONE_CORE_RATE, _lead(25, "more")),
    ("Delay added to one quiet chat, ms", loads.QUIET_DELAY, _lead(20, "less")),
    ("CPU a delta, 500 at once, µs", loads.BURST_DELTA, _at_most(30)),
    ("CPU a delta, 500 that come 2 ms apart, µs", loads.PACED_DELTA, _at_most(30)),
    ("Idle RSS, one Telegram account, MiB", loads.IDLE_RSS, _at_most(45)),
    ("RSS after 100,000 messages over 10,000 sessions, MiB", f"{SOAK}: RSS after, MiB", _at_most(65)),
    ("Of that, gained in the second half, MiB", f"{SOAK}: RSS gained in the second half, MiB", _at_most(1)),
    ("CPU from start to first poll, s", loads.START_CPU, _lead(3.5, "less")),
    ("Idle wake-ups in 30 s", "Idle: wake-ups in 30 s", _at_most(30)),
    ("Written to disk a message, 25 chats, KiB", loads.CHATS_DISK, _NO_MORE),
    (
        "CPU, 10,000 sessions against 10",
        "10,000 sessions: CPU against 10, times",
        _at_most(1.2, "x"),
    ),
    (
        "The same, for sessions that have left memory",
        "10,000 sessions, read back from disk: CPU against 10, times",
        _at_most(1.2, "x"),
    ),
    (
        "CPU, 200 earlier turns against one",
        "200 earlier turns: CPU against one, times",
        _at_most(2, "x"),
    ),
    ("One route and key, 10 bindings, ns", "route", _lead(5, "less")),
    ("One route, 10,000 bindings against 10", "route ratio", _at_most(2, "x")),
    ("System prompt and tool schemas, characters", loads.PROMPT, _at_most(12_000)),
    ("The same, with every optional tool", "fullest prompt", _at_most(12_000)),
]


def _single(**values):
    return {name: {"median": value, "samples": [value]} for name, value in values.items() if value}


def _figures(sections):
    figures = by_figure(sections.get("gateway", ()))
    if routes := sections.get("routes"):
        few, many = routes[0], routes[-1]
        ours, theirs = "ns_per_route", "clawdbot_ns_per_route"
        figures["route"] = _single(clawtrio=few[ours], clawdbot=few.get(theirs))
        figures["route ratio"] = _single(
            clawtrio=many[ours] / few[ours], clawdbot=theirs in few and many[theirs] / few[theirs]
        )
    if prompts := sections.get("prompt"):
        figures["fullest prompt"] = _single(clawtrio=prompts[-1]["characters"])
    for floor in FLOORS:
        figures[loads.PROMPT].pop(floor, None)  # A floor's prompt is padding.
    return figures


def rows(sections):
    figures = _figures(sections)
    for title, figure, (target, judge) in TARGETS:
        found = figures[figure]
        medians = {program: row["median"] for program, row in found.items()}
        best = max if figure == loads.ONE_CORE_RATE else min
        peers = [(name, medians[name]) for name in PEERS if name in medians]
        peer, its_median = best(peers, key=operator.itemgetter(1), default=(None, None))
        ours, *floors = (spread(found[name]) if name in found else "" for name in ("clawtrio", *FLOORS))
        verdict = judge(medians["clawtrio"], medians.get("durable"), its_median) if ours else UNKNOWN
        yield [title, ours, *floors, f"{peer} {spread(found[peer])}" if peer else "", target, verdict]
