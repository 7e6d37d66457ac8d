"""The loads. Each starts a program afresh and returns its figures by name, as numbers or lists of them."""

import asyncio
from functools import partial

from bench.rig import meter
from bench.rig.programs import PEERS
from bench.rig.run import Total
from bench.rig.services import INSTANT, Script, Unanswered
from bench.rig.slow_disk import SYNC_MS

START_CPU = "Start: CPU to first poll, s"
IDLE_RSS = "Idle: RSS, MiB"
CHATS_CPU = "25 chats: CPU a message, ms"
CHATS_DISK = "25 chats: written to disk a message, KiB"
CHATS_RATE = "25 chats: messages a second"
QUIET_DELAY = "One quiet chat: delay p50, ms"
QUIET_DISK = "One quiet chat: written to disk a message, KiB"
SLOW_WAIT = "Slow disk, one quiet chat: delay p50, in syncs"
SLOW_SYNCS = "Slow disk, 8 busy chats: syncs a message"
BURST_DELTA = "500 deltas at once: CPU a delta, µs"
PACED_DELTA = "500 deltas 2 ms apart: CPU a delta, µs"
READ_BACK = "A session read back from disk: CPU against a hot one, times"
PROMPT = "System prompt and tool schemas as JSON, characters"

DELTAS = 500
QUIET_SECONDS = 0.2
# Longer than the gateway puts any write off.
LONE_SECONDS = 35
TWO_TOOLS = Script(uses_tools=True)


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
            CHATS_RATE: 1000 / cost.wall_ms,
            "25 chats: delay p50, ms": cost.delay_ms(0.5),
            "25 chats: delay p99, ms": cost.delay_ms(0.99),
            "25 chats: unanswered, %": cost.unanswered * 100,
            CHATS_DISK: cost.written_kib,
            "25 chats: HTTP requests a message": cost.requests,
            "25 chats: RSS after, MiB": run.usage().rss_mib,
            "25 chats: local services busy, %": cost.services_busy * 100,
        }
        if run.program != "durable":  # Its prompt is padding.
            figures[PROMPT] = run.services.prompt_characters
        if run.program not in PEERS:
            figures[CHATS_DISK] = ((await run.stop()).written_kib - before) / len(cost.delays_ms)
        return figures


async def accounts(start, size):
    async with start(accounts=4, one_core=True) as run:
        await _warm(run)
        cost = await run.talk(run.new_chats(48), size.turns, at_once=48)
        return {
            "One core: accounts": len(run.services.bots),
            "One core: messages a second": 1000 / cost.wall_ms,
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
        await _warm(run, TWO_TOOLS)
        cost = await run.talk(run.new_chats(25), size.turns, TWO_TOOLS)
        return {"Two tool calls: CPU a turn, ms": cost.cpu_ms}


async def history(start, size):
    async with start() as run:
        old, new = run.new_chats(4), run.new_chats(4 * size.turns)
        await run.talk(old, size.earlier_turns)
        await run.talk(new, 1)  # A first turn also creates the session, which would flatter the ratio.
        base = await run.talk(new, 1, at_once=1)
        cost = await run.talk(old, size.turns, at_once=1)
        return {f"{size.earlier_turns} earlier turns: CPU against one, times": cost.cpu_ms / base.cpu_ms}


async def sessions(start, size):
    """A group of chats writes twice after a restart: first their sessions are on disk, then in memory."""
    ratios = []
    async with start() as first:
        groups = [first.new_chats(size.turns * 4) for _ in range(min(size.turns, 4) + 1)]
        for group in groups:
            await first.talk(group, size.turns * 2)
        await first.stop()
        for _ in range(min(size.repeats, 5)):
            async with start(home=first.home, services=first.services) as run:
                # The first group pays for imports and connections.
                await run.talk(groups[0], 1, at_once=10)
                for group in groups[1:]:
                    read_back, hot = [await run.talk(group, 1, at_once=10) for _ in range(2)]
                    ratios.append(read_back.cpu_ms / hot.cpu_ms)
                await run.stop()
    return {READ_BACK: ratios}


async def many_sessions(start, size):
    """Ten chats among many take turns with the ten of a gateway that has no others."""
    ratios = []
    async with start() as large, start() as small:
        await large.talk(large.new_chats(size.sessions - 10), 1)
        tens = {run: run.new_chats(10) for run in (large, small)}
        # The first round makes the sessions, and is left out.
        for _ in range(size.repeats * 3 + 1):
            many, few = [await run.talk(ten, size.turns, at_once=10) for run, ten in tens.items()]
            ratios.append(many.cpu_ms / few.cpu_ms)
        return {
            f"{size.sessions:,} sessions: CPU against 10, times": ratios[1:],
            f"{size.sessions:,} sessions: RSS, MiB": large.usage().rss_mib,
        }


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
    scripts = INSTANT, INSTANT, TWO_TOOLS, Script(DELTAS, True, pause=0.002)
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
FOR_CLAWTRIO = tools, history, sessions, many_sessions, soak, mixed
# Each of these is long enough to need no repeat, or repeats itself.
RUN_ONCE = idle, lone, sessions, many_sessions, soak, mixed
# These mostly wait, so the programs run them at the same time.
SIDE_BY_SIDE = idle, lone
# Left out unless they are named, or the run is a long one.
ON_REQUEST = lone, soak, mixed
LOADS = {load.__name__: load for load in (*FOR_EVERY_PROGRAM, *NOT_FOR_PEERS, *FOR_CLAWTRIO)}
