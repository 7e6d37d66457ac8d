"""One start of one program in a scratch home, and the means to put it under load."""

import asyncio
import contextlib
import os
import subprocess
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from bench import CannotRun
from bench.rig import meter
from bench.rig.process import Process
from bench.rig.programs import ONE_ACCOUNT_ONLY, PEERS, PROGRAMS
from bench.rig.services import INSTANT, Services, Unanswered
from bench.rig.slow_disk import slow_disk
from tests.support.cli import clean_env

START_SECONDS = 600


class Cost(NamedTuple):
    """The first four are averages over the answered messages."""

    cpu_ms: float
    wall_ms: float
    written_kib: float
    requests: float
    services_busy: float  # The share of the time that this process spent on the CPU.
    delays_ms: list[float]
    unanswered: float  # A share of all the messages.

    def delay_ms(self, share):
        return self.delays_ms[int(share * (len(self.delays_ms) - 1) + 0.5)]


class Total(NamedTuple):
    """What a program did from its start to its end. Only the slow disk counts syncs."""

    written_kib: float
    syncs: int


class Run:
    def __init__(self, program, process, home, services, disk, start_seconds):
        self.program, self._process, self._disk = program, process, disk
        self.pid, self.home, self.services, self.start_seconds = process.pid, home, services, start_seconds
        self.start_cpu = self.usage().cpu
        self._next_chat = 1000

    def usage(self):
        return meter.usage(self.pid)

    def new_chats(self, count):
        self._next_chat += count
        return range(self._next_chat - count, self._next_chat)

    async def settle(self):
        """Wait until the work that follows a start or an answer is done, for five seconds at most."""
        cpu = self.usage().cpu
        for _ in range(50):
            await asyncio.sleep(0.1)
            if -cpu + (cpu := self.usage().cpu) < 0.002:
                return

    async def stop(self):
        """A clean stop makes the program do the work that it has put off."""
        used = await self._process.stop()
        return Total(used.ru_oublock / 2, self._disk.syncs if self._disk else 0)

    async def talk(self, chats, turns, *scripts, at_once=25, pause=0):
        """Each chat writes `turns` times, each time after its last answer.

        One missing answer fails the run. A peer's are counted instead, and the wait for them left out.
        """
        waiting, delays, scripts = deque((chat, turns) for chat in chats), [], scripts or [INSTANT]

        async def write():
            while waiting:
                chat, left = waiting.popleft()
                if seconds := await self.services.ask(chat, scripts[(chat + left) % len(scripts)]):
                    delays.append(seconds * 1000)
                elif not (self.program in PEERS and delays):
                    raise Unanswered(f"a message got no answer in chat {chat}")
                if left > 1:
                    waiting.append((chat, left - 1))
                await asyncio.sleep(pause)

        before, requests, stalled = self.usage(), self.services.requests, self.services.stalled_seconds
        started, own_cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(write() for _ in range(at_once)))
        wall, own_cpu = time.perf_counter() - started, time.process_time() - own_cpu
        wall -= self.services.stalled_seconds - stalled
        await self.settle()
        after = self.usage()
        totals = (after.cpu - before.cpu) * 1000, wall * 1000, (after.written - before.written) / 1024
        totals += (self.services.requests - requests,)
        averages = (total / len(delays) for total in totals)
        return Cost(*averages, own_cpu / wall, sorted(delays), 1 - len(delays) / (len(chats) * turns))


def check_scratch(folder):
    if not meter.PROC.joinpath("self", "io").exists():
        raise CannotRun("it needs Linux's /proc/<pid>/io")
    kind = subprocess.run(["stat", "-f", "-c", "%T", folder], capture_output=True, text=True).stdout.strip()
    if kind in ("", "tmpfs", "ramfs"):
        raise CannotRun(f"{folder} is not a folder on a disk; name one with --scratch")


@contextlib.contextmanager
def _own_core(wanted):
    """Gives the command that pins a program to one core, and keeps this process off that core."""
    cores = os.sched_getaffinity(0)
    if wanted:
        os.sched_setaffinity(0, cores - {max(cores)} or cores)
    try:
        yield ["taskset", "-c", str(max(cores))] if wanted else []
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.asynccontextmanager
async def started(
    program, scratch, *, accounts=1, one_core=False, slow=False, under=(), home=None, services=None
):
    """`under` is a command that runs the program in its own place, as `env` does.

    With a `home` and running `services` of the caller's own, a second start goes on from the first.
    """
    async with contextlib.AsyncExitStack() as stack:
        home = home or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="clawtrio-bench-", dir=scratch))
        )
        services = services or await stack.enter_async_context(
            Services(1 if program in ONE_ACCOUNT_ONLY else accounts)
        )
        for bot in services.bots:
            bot.polled.clear()
        command, env = PROGRAMS[program](home, services)
        command = [*under, *stack.enter_context(_own_core(one_core)), *command]
        disk = stack.enter_context(slow_disk(home)) if slow else None
        began = time.perf_counter()
        process = Process(command, home, clean_env(home, **env, **(disk.env if disk else {})))
        stack.push_async_callback(process.kill)
        try:
            async with asyncio.timeout(None) as limit:
                process.ended.add_done_callback(lambda _: process.is_stopping or limit.reschedule(0))
                async with asyncio.timeout(START_SECONDS):
                    for bot in services.bots:
                        await bot.polled.wait()
                yield Run(program, process, home, services, disk, time.perf_counter() - began)
        except (TimeoutError, Unanswered) as error:
            said = b"".join(process.log).decode(errors="replace")[-2000:]
            raise Unanswered(f"{str(error) or 'it exited or never polled'}\n{said}") from None
        finally:
            process.is_stopping = True
