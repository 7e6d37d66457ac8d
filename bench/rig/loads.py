"""The loads. Each starts a program afresh and returns its figures by name, as numbers or lists of them."""

import asyncio
from collections import defaultdict
from functools import partial

from bench.rig import meter
from bench.rig.run import Total
from bench.rig.services import INSTANT, Script, Unanswered
from bench.rig.slow_disk import SYNC_MS

START_CPU = "Start: CPU to first poll, s"
IDLE_RSS = "Idle: RSS, MiB"
CHATS_CPU = "25 chats: CPU a message, ms"
CHATS_DISK = "25 chats: written to disk a message, KiB"
ONE_CORE_RATE = "One core: messages a second"
QUIET_DELAY = "One quiet chat: delay p50, ms"
QUIET_DISK = "One quiet chat: written to disk a message, KiB"
SLOW_WAIT = "Slow disk, one quiet chat: delay p50, in syncs"
SLOW_SYNCS = "Slow disk, 8 busy chats: syncs a message"
BURST_DELTA = "500 deltas at once: CPU a delta, µs"
PACED_DELTA = "500 deltas 2 ms apart: CPU a delta, µs"
PROMPT = "System prompt and tool schemas as JSON, characters"

DELTAS = 500
QUIET_SECONDS = 0.2
# Longer than the gateway puts any write off.
LONE_SECONDS = 35
TWO_READS = Script(reads=2)


async def first_poll(start, size):
    async with start() as run:
        return {"Start: wall to first poll, s": run.start_seconds, START_CPU: run.start_cpu}


async def idle(start, size):
    async with start() as run:
        # Trio's spare threads end after ten seconds, and an ended thread's count is lost.
        await asyncio.sleep(size.idle_seconds * 0.4)
        before = meter.switches(run.pid)
        await asyncio.sleep(size.idle_seconds)
        wakes = sum(count - before.get(thread, 0) for thread, count in meter.switches(run.pid).items())
        return {IDLE_RSS: run.usage().rss_mib, f"Idle: wake-ups in {size.idle_seconds} s": wakes}


async def _warm(run, *scripts):
    """The first turns pay for imports and connections."""
    await run.talk(run.new_chats(4), 1, *scripts)


async def chats(start, size):
    async with start() as run:
        await _warm(run)
        before = run.usage().written / 1024
        cost = await run.talk(run.new_chats(25), size.turns)
        figures = {
            CHATS_CPU: cost.cpu_ms,
            "25 chats: wall a message, ms": cost.wall_ms,
            "25 chats: messages a second": 1000 / cost.wall_ms,
            "25 chats: delay p50, ms": cost.delay_ms(0.5),
            "25 chats: delay p99, ms": cost.delay_ms(0.99),
            "25 chats: unanswered, %": cost.unanswered * 100,
            CHATS_DISK: cost.written_kib,
            "25 chats: HTTP requests a message": cost.requests,
            "25 chats: RSS after, MiB": run.usage().rss_mib,
            "25 chats: local services busy, %": cost.services_busy * 100,
            PROMPT: run.services.prompt_characters,
        }
        if not run.is_peer:
            figures[CHATS_DISK] = ((await run.stop()).written_kib - before) / len(cost.delays_ms)
        return figures


async def accounts(start, size):
    async with start(accounts=4, one_core=True) as run:
        await _warm(run)
        cost = await run.talk(run.new_chats(48), size.turns, at_once=48)
        return {
            "One core: accounts": len(run.services.bots),
            ONE_CORE_RATE: 1000 / cost.wall_ms,
            "One core: unanswered, %": cost.unanswered * 100,
            "One core: CPU a message, ms": cost.cpu_ms,
            "One core: local services busy, %": cost.services_busy * 100,
        }


async def quiet(start, size):
    async with start() as run:
        await _warm(run)
        cost = await run.talk(run.new_chats(1), size.turns * 2, at_once=1, pause=QUIET_SECONDS)
        return {
            QUIET_DELAY: cost.delay_ms(0.5),
            "One quiet chat: longest delay, ms": cost.delay_ms(1),
            "One quiet chat: unanswered, %": cost.unanswered * 100,
            "One quiet chat: CPU a message, ms": cost.cpu_ms,
        }


async def _with_all_writes(start, count, turns, *, slow, pause=0):
    """The cost of a talk in `count` chats, and the KiB and syncs of a message with all that it put off.

    A first life makes the sessions. The second only starts and stops, and is taken from the third.
    """
    async with start(slow=slow) as first:
        await first.talk(chats := first.new_chats(count), 1)
        await first.stop()
        again = partial(start, slow=slow, home=first.home, services=first.services)
        async with again() as run:
            await run.settle()
            empty = await run.stop()
        async with again() as run:
            await run.settle()
            cost = await run.talk(chats, turns, at_once=count, pause=pause)
            full = await run.stop()
    if slow and not full.syncs:
        raise Unanswered("the slow disk saw no sync")
    return cost, Total(*((a - b) / (count * turns) for a, b in zip(full, empty, strict=True)))


async def quiet_writes(start, size):
    _, each = await _with_all_writes(start, 1, size.turns * 2, slow=False, pause=QUIET_SECONDS)
    return {QUIET_DISK: each.written_kib}


async def slow_quiet(start, size):
    cost, each = await _with_all_writes(start, 1, size.turns * 2, slow=True, pause=QUIET_SECONDS)
    return {
        "Slow disk, one quiet chat: delay p50, ms": cost.delay_ms(0.5),
        SLOW_WAIT: cost.delay_ms(0.5) / SYNC_MS,
        "Slow disk, one quiet chat: syncs a message": each.syncs,
    }


async def slow_busy(start, size):
    cost, each = await _with_all_writes(start, 8, size.turns * 3, slow=True)
    return {SLOW_SYNCS: each.syncs, "Slow disk, 8 busy chats: messages a second": 1000 / cost.wall_ms}


async def lone(start, size):
    cost, each = await _with_all_writes(start, 1, 3, slow=True, pause=LONE_SECONDS)
    return {
        "Slow disk, a lone message: delay p50, ms": cost.delay_ms(0.5),
        "Slow disk, a lone message: syncs": each.syncs,
        "Slow disk, a lone message: written to disk, KiB": each.written_kib,
    }


async def stream(start, size):
    """A delta costs what a reply in 500 pieces costs beyond the same reply in one."""
    scripts = Script(DELTAS), Script(DELTAS, True), Script(DELTAS, True, pause=0.002)
    async with start() as run:
        await _warm(run, *scripts[:2])
        count = (size.turns + 1) // 2
        whole, burst, paced = [await run.talk(run.new_chats(count), 1, s, at_once=1) for s in scripts]
        return {
            BURST_DELTA: (burst.cpu_ms - whole.cpu_ms) * 1000 / (DELTAS - 1),
            PACED_DELTA: (paced.cpu_ms - whole.cpu_ms) * 1000 / (DELTAS - 1),
            "500 deltas 2 ms apart: wall a reply, ms": paced.wall_ms,
        }


async def tools(start, size):
    async with start() as run:
        await _warm(run, TWO_READS)
        cost = await run.talk(run.new_chats(25), size.turns, TWO_READS)
        return {
            "Two tool calls: CPU a turn, ms": cost.cpu_ms,
            "Two tool calls: wall a turn, ms": cost.wall_ms,
        }


def _compared(name, base_name, cost, base):
    return {
        f"{name}: CPU a message, ms": cost.cpu_ms,
        f"{name}: wall a message, ms": cost.wall_ms,
        f"{name}: CPU against {base_name}, times": cost.cpu_ms / base.cpu_ms,
    }


async def history(start, size):
    async with start() as run:
        old, new = run.new_chats(4), run.new_chats(4 * size.turns)
        await run.talk(old, size.earlier_turns)
        await run.talk(new, 1)  # A first turn also creates the session, which would flatter the ratio.
        base = await run.talk(new, 1, at_once=1)
        cost = await run.talk(old, size.turns, at_once=1)
        return _compared(f"{size.earlier_turns} earlier turns", "one", cost, base)


async def sessions(start, size):
    """Ten chats among many, and then chats that have left memory, each round beside a gateway of ten."""

    async def ten_new_chats(run):
        await run.talk(ten := run.new_chats(10), size.turns, at_once=10)
        return await run.talk(ten, size.turns * 2, at_once=10)

    name, figures = f"{size.sessions:,} sessions", defaultdict(list)
    async with start() as run:
        # With as much history as the ten have on average.
        await run.talk(resting := run.new_chats(size.turns * 20), size.turns * 2)
        await run.talk(run.new_chats(size.sessions - len(resting)), 1)
        for _ in range(size.repeats * 3):
            among_many = await ten_new_chats(run)
            async with start() as small:
                base = await ten_new_chats(small)
            read_back = await run.talk(resting, 1, at_once=10)
            found = _compared(name, "10", among_many, base)
            for figure, value in (
                found | _compared(f"{name}, read back from disk", "10", read_back, base)
            ).items():
                figures[figure].append(value)
    return figures


async def soak(start, size):
    async with start() as run:
        everyone, rss = run.new_chats(size.sessions), []
        for _ in range(size.soak_messages // size.sessions):
            cost = await run.talk(everyone, 1)
            rss.append(run.usage().rss_mib)
        name = f"{size.soak_messages:,} messages, {size.sessions:,} sessions"
        return {
            f"{name}: RSS after, MiB": rss[-1],
            f"{name}: RSS gained in the second half, MiB": rss[-1] - rss[len(rss) // 2 - 1],
            f"{name}: CPU a message at the end, ms": cost.cpu_ms,
        }


async def mixed(start, size):
    scripts = INSTANT, INSTANT, TWO_READS, Script(DELTAS, True, pause=0.002)
    async with start(accounts=4, one_core=True) as run:
        cost = await run.talk(run.new_chats(48), size.turns, *scripts, at_once=48)
        return {
            "Mixed, one core: messages a second": 1000 / cost.wall_ms,
            "Mixed, one core: CPU a message, ms": cost.cpu_ms,
            "Mixed, one core: delay p99, ms": cost.delay_ms(0.99),
            "Mixed, one core: peak RSS, MiB": run.usage().peak_mib,
        }


FOR_EVERY_PROGRAM = first_poll, idle, chats, accounts, quiet, stream
# The slow disk sees only the syncs that go through the C library, which Node's need not.
NOT_FOR_PEERS = quiet_writes, slow_quiet, slow_busy, lone
# The peers would take hours over some of these, and the floor has no tools.
FOR_CLAWTRIO = tools, history, sessions, soak, mixed
# Each of these is long enough to need no repeat, or repeats itself.
RUN_ONCE = idle, lone, sessions, soak, mixed
# These mostly wait, so the programs run them at the same time.
SIDE_BY_SIDE = idle, lone
# Left out unless they are named, or the run is a long one.
ON_REQUEST = lone, soak, mixed
LOADS = {load.__name__: load for load in (*FOR_EVERY_PROGRAM, *NOT_FOR_PEERS, *FOR_CLAWTRIO)}
