"""Hands blocking work to a thread only once the event loop has nothing else to run.

A thread that runs beside a busy loop trades the interpreter's lock with it at every system call, which costs
more than the work. Waiting until then also gathers the requests of all the turns that are under way.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, cast

import outcome
import trio

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# A loop that is never idle still hands its work over, after this many of its rounds.
MAX_ROUNDS = 16


class _Call:
    """One blocking call: the function with its arguments, and later its result."""

    def __init__(self, request: tuple[Any, ...], queue: object) -> None:
        self.request = request
        # Calls in equal queues run one after another, on one thread.
        self.queue = queue
        self.done = trio.Event()
        self.result: outcome.Outcome[Any] | None = None

    def unwrap(self) -> Any:
        if isinstance(self.result, outcome.Error):
            raise self.result.error
        return cast("outcome.Value[Any]", self.result).value


class _Batcher(trio.abc.Instrument):
    """Collects calls, and starts them when Trio is about to wait for I/O."""

    def __init__(self) -> None:
        self.callbacks: list[Callable[[], object]] = []
        self._rounds = 0
        self._waiting: list[_Call] = []
        self._busy_queues: list[object] = []

    def before_io_wait(self, timeout: float) -> None:
        if self.callbacks:
            self._rounds += 1
            if timeout > 0 or self._rounds > MAX_ROUNDS:
                callbacks, self.callbacks, self._rounds = self.callbacks, [], 0
                for callback in callbacks:
                    callback()

    def join(self, request: tuple[Any, ...], queue: object) -> _Call:
        for call in self._waiting:
            if call.request == request:
                return call
        self._waiting.append(call := _Call(request, queue))
        self.callbacks.append(self._start_waiting)
        return call

    def _start_waiting(self) -> None:
        for queue in [call.queue for call in self._waiting]:
            # A queue gets one thread at a time, so that a disk that hangs cannot use up the threads.
            if queue not in self._busy_queues:
                calls = [call for call in self._waiting if call.queue == queue]
                self._waiting = [call for call in self._waiting if call not in calls]
                self._start(calls)

    def _start(self, calls: list[_Call]) -> None:
        token = trio.lowlevel.current_trio_token()

        def work() -> None:
            for call in calls:
                call.result = outcome.capture(*call.request)

        def deliver(_: object = None) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(self._finish, calls)

        self._busy_queues.append(calls[0].queue)
        try:
            trio.lowlevel.start_thread_soon(work, deliver)
        except RuntimeError as error:  # The system has no thread to spare.
            for call in calls:
                call.result = outcome.Error(error)
            deliver()

    def _finish(self, calls: list[_Call]) -> None:
        self._busy_queues.remove(calls[0].queue)
        for call in calls:
            call.done.set()
        if self._waiting:
            self.callbacks.append(self._start_waiting)


_BATCHER = trio.lowlevel.RunVar[_Batcher | None]("batcher", default=None)


def _batcher() -> _Batcher:
    if (batcher := _BATCHER.get()) is None:
        _BATCHER.set(batcher := _Batcher())
        trio.lowlevel.add_instrument(batcher)
    return batcher


def when_idle(callback: Callable[[], object]) -> None:
    """Call `callback` once the loop is idle. It may wake a thread, but must not raise or wake a task."""
    _batcher().callbacks.append(callback)


async def wait_out(done: trio.Event, seconds: float = math.inf) -> None:
    """Wait for work on a thread even if cancelled, but then for at most `seconds` more.

    A caller has to learn what was stored. The shield is made only when it is needed, as it is slow to make.
    """
    try:
        await done.wait()
    except trio.Cancelled:
        with trio.move_on_after(seconds, shield=True):
            await done.wait()
        if not done.is_set():
            raise


async def shared_read(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a blocking read in a thread, once for all who ask for it with equal arguments.

    It begins after each of them has asked, so nobody gets a stale result. Cancelling leaves it running.
    Reads of one function with the same first argument, such as an agent's id, share a thread.
    """
    request: tuple[Any, ...] = (function, *arguments)
    call = _batcher().join(request, request[:2])
    await call.done.wait()
    return cast(T, call.unwrap())


async def queued_write(queue: Path, write: Callable[[], T]) -> T:
    """Run a blocking write after the others in `queue`, such as a folder. It cannot be cancelled.

    The writes of one batch share a thread and end together, so their turns also share the next commit.
    """
    # A new partial equals no other, so no two writes are taken for one.
    call = _batcher().join((partial(write),), queue)
    await wait_out(call.done)
    return cast(T, call.unwrap())
