"""The loads. Each starts a program afresh and returns its figures by name, as numbers or lists of them."""

import asyncio
from collections import defaultdict

from bench.rig import meter
from bench.rig.services import INSTANT, Script

START_CPU = "Start: CPU to first poll, s"
IDLE_RSS = "Idle: RSS, MiB"
CHATS_CPU = "25 chats: CPU a message, ms"
CHATS_DISK = "25 chats: written to disk a message, KiB"
ONE_CORE_RATE = "One core: messages a second"
QUIET_DELAY = "One quiet chat: delay p50, ms"
BURST_DELTA = "500 deltas at once: CPU a delta, µs"
PACED_DELTA = "500 deltas 2 ms apart: CPU a delta, µs"
PROMPT = "System prompt and tool schemas as JSON, characters"

DELTAS = 500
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
        cost = await run.talk(run.new_chats(25), size.turns)
        return {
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
        cost = await run.talk(run.new_chats(1), size.turns * 2, at_once=1, pause=0.2)
        return {
            QUIET_DELAY: cost.delay_ms(0.5),
            "One quiet chat: longest delay, ms": cost.delay_ms(1),
            "One quiet chat: unanswered, %": cost.unanswered * 100,
            "One quiet chat: CPU a message, ms": cost.cpu_ms,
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
# The peers would take hours over some of these, and the floor has no tools.
FOR_CLAWTRIO = tools, history, sessions, soak, mixed
# Each of these is long enough to need no repeat, or repeats itself.
RUN_ONCE = idle, sessions, soak, mixed
# Left out unless they are named, or the run is a long one.
ON_REQUEST = soak, mixed
LOADS = {load.__name__: load for load in (*FOR_EVERY_PROGRAM, *FOR_CLAWTRIO)}
