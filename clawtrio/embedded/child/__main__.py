"""Carries out the one order on stdin, and lives no longer than that pipe."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

from clawtrio import jsonio
from clawtrio.embedded.wire import Check, Order, Report, Serve
from clawtrio.errors import UserError


def report(message: Report) -> None:
    # On a line of its own, even if llama.cpp is half-way through one.
    os.write(sys.stdout.fileno(), b"\n" + jsonio.encode(message) + b"\n")


def end_with_gateway(order: Order) -> None:
    os.read(sys.stdin.fileno(), 1)
    if isinstance(order, Serve):
        shutil.rmtree(Path(order.socket).parent, ignore_errors=True)
    os._exit(0)


def carry_out(order: Order) -> object:
    """Returns what has to be kept alive."""
    if isinstance(order, Serve):
        from clawtrio.embedded.child.serve import start

        return start(order)
    from clawtrio.embedded.child import convert

    if isinstance(order, Check):
        convert.check(Path(order.folder))
    else:
        convert.convert(Path(order.folder), Path(order.target), lambda part: report(Report(part)))
    return None


def main() -> None:
    order: Order = jsonio.decode(sys.stdin.buffer.readline(), Order)
    watcher = threading.Thread(target=end_with_gateway, args=[order], daemon=True)
    watcher.start()
    # When memory runs out, Linux should take this process and not the gateway.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        _kept = carry_out(order)
        report(Report(done=True))
    except UserError as error:
        report(Report(refusal=str(error)))
    watcher.join()


if __name__ == "__main__":
    main()
