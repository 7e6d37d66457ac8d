"""Runs the one task that arrives on stdin, and exits when that pipe closes."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

from clawtrio import jsonio
from clawtrio.embedded.wire import Check, Report, Serve, Task
from clawtrio.errors import UserError


def report(message: Report) -> None:
    # On a line of its own, even if llama.cpp is half-way through one.
    os.write(sys.stdout.fileno(), b"\n" + jsonio.encode(message) + b"\n")


def end_with_gateway(task: Task) -> None:
    os.read(sys.stdin.fileno(), 1)
    if isinstance(task, Serve):
        shutil.rmtree(Path(task.socket).parent, ignore_errors=True)
    os._exit(0)


def run_task(task: Task) -> object:
    """Returns what has to be kept alive."""
    if isinstance(task, Serve):
        from clawtrio.embedded.child.serve import start

        return start(task)
    from clawtrio.embedded.child import convert

    if isinstance(task, Check):
        convert.check(Path(task.folder))
    else:
        convert.convert(Path(task.folder), Path(task.target), lambda part: report(Report(part)))
    return None


def main() -> None:
    task: Task = jsonio.decode(sys.stdin.buffer.readline(), Task)
    watcher = threading.Thread(target=end_with_gateway, args=[task], daemon=True)
    watcher.start()
    # When memory runs out, Linux should take this process and not the gateway.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        _kept = run_task(task)
        report(Report(done=True))
    except UserError as error:
        report(Report(error=str(error)))
    watcher.join()


if __name__ == "__main__":
    main()
