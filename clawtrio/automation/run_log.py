"""Each job's runs, in `runs/<id>.jsonl` beside the jobs. It all blocks. A torn line is passed over."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from clawtrio import jsonio
from clawtrio.automation.jobs import Change, Parties
from clawtrio.files import write_atomic

MAX_BYTES = 2_000_000
# Clawdbot's logs may be larger than ours, whose lines are bounded.
READ_BYTES = 4 * MAX_BYTES
TAIL_BYTES = 64_000
# How many logs of removed jobs are kept.
MAX_ORPHANS = 200


def path_of(store: Path, job_id: str) -> Path:
    return store.parent / "runs" / f"{job_id.replace('/', '_').replace(chr(0), '')[:100]}.jsonl"


def append(path: Path, run: Change, parties: Parties) -> None:
    """Add a line for the run, unless an attempt before a crash has added it already."""
    tail = _tail(path, TAIL_BYTES)
    if any(earlier.run_id == run.run_id for earlier in _entries(tail, 10)):
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    line = _line(run, parties)
    with path.open("ab") as file:
        file.write((b"\n" if tail[-1:] not in b"\n" else b"") + line + b"\n")
        size = file.tell()
    if size > MAX_BYTES:
        write_atomic(path, _tail(path, MAX_BYTES // 2).partition(b"\n")[2])


def amend(path: Path, run_id: str, change: Callable[[Change], Change]) -> Change | None:
    """Rewrite the line of a run, and return it. None if there is none, or if `change` leaves it as it is."""
    lines = _tail(path, READ_BYTES).split(b"\n")
    for number, line in enumerate(lines):
        found = _entries(line, 1) if run_id.encode() in line else []
        if found and found[0].run_id == run_id and (run := change(found[0])) != found[0]:
            lines[number] = _line(run, jsonio.decode(line, Parties))
            write_atomic(path, b"\n".join(lines))
            return run
    return None


def _line(run: Change, parties: Parties) -> bytes:
    return jsonio.encode(msgspec.to_builtins(run) | msgspec.to_builtins(parties))


def read(path: Path, limit: int) -> list[Change]:
    """The latest runs, oldest first."""
    return _entries(_tail(path, READ_BYTES), limit)


def latest(path: Path) -> Change | None:
    with suppress(OSError):
        return next(iter(_entries(_tail(path, TAIL_BYTES), 1)), None)
    return None


def job_ids_where(store: Path, is_meant: Callable[[Parties], bool]) -> set[str]:
    """The jobs, removed ones too, that have had a run for such parties."""
    found = set()
    for path in (store.parent / "runs").glob("*.jsonl"):
        parties = set()
        for line in _tail(path, READ_BYTES).split(b"\n"):
            with suppress(msgspec.DecodeError):
                parties.add(jsonio.decode(line, Parties))
        if any(map(is_meant, parties)):
            found.add(path.stem)
    return found


def prune(store: Path, job_ids: frozenset[str]) -> None:
    orphans = [path for path in (store.parent / "runs").glob("*.jsonl") if path.stem not in job_ids]
    for path in sorted(orphans, key=lambda path: path.stat().st_mtime_ns)[:-MAX_ORPHANS]:
        path.unlink()


def _entries(content: bytes, limit: int) -> list[Change]:
    found: list[Change] = []
    for line in reversed(content.split(b"\n")):
        with suppress(msgspec.DecodeError):
            found.append(jsonio.decode(line, Change))
        if len(found) >= limit:
            break
    return found[::-1]


def _tail(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read()
    except FileNotFoundError:
        return b""
