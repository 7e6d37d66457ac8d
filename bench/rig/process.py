"""The process of a measured program, from its start to its end."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections import deque

from bench.rig.services import Unanswered

STOP_SECONDS = 60


class Process:
    """A program in a session of its own, whose output is kept in `log`."""

    def __init__(self, command, home, env):
        # A pipe, so that the program's log does not count as its writes to disk.
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._child = subprocess.Popen(command, cwd=home, env=env, start_new_session=True, **pipes)
        self.pid, self.log, self.is_stopping = self._child.pid, deque(maxlen=20), False
        # It ends as the kernel's account of the program and its children, which asyncio would drop.
        self.ended = asyncio.get_running_loop().create_future()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        with self._child.stdout as output:
            while data := output.read1():
                self.log.append(data)
        _, status, used = os.wait4(self.pid, 0)
        self._child.returncode = os.waitstatus_to_exitcode(status)
        self.ended.get_loop().call_soon_threadsafe(self.ended.set_result, used)

    async def stop(self):
        self.is_stopping = True
        os.kill(self.pid, signal.SIGTERM)
        await asyncio.wait([self.ended], timeout=STOP_SECONDS)
        if self._child.returncode != 0:
            raise Unanswered("it did not stop cleanly")
        return self.ended.result()

    async def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        await asyncio.wait([self.ended])
