"""Replays a process's system calls against a disk that keeps only what was synced.

A write survives once an fsync of its file, begun after it, has returned. A name survives once its
folder has been synced in the same way. A file is found only if it and every folder above it survive.
"""

import re
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

CALLS = "write,pwrite64,sendto,fsync,fdatasync,openat,mkdirat,renameat,renameat2,execve,?mkdir,?rename"
STRACE = ["strace", "-DDD", "-f", "-y", "-xx", "-s65536", "--seccomp-bpf", f"-etrace={CALLS}"]

_LINE = re.compile(r"(\d+) +(?:(\w+)\((.*)|<\.\.\. \w+ resumed>(.*))")
_TEXT = re.compile(r'"((?:\\x..)*)"')
_DESCRIPTOR = re.compile(r"\d+<((?:\\x..)*)>")


class Call(NamedTuple):
    name: str
    # The file behind its first argument, or for `openat` its result.
    path: Path | None
    texts: list[bytes]
    creates: bool
    # Line numbers.
    began: int
    ended: int


def read_calls(trace):
    """Those that succeeded."""
    unfinished = {}
    for number, line in enumerate(trace.splitlines()):
        if not (found := _LINE.match(line)):
            continue
        pid, name, rest, resumed = found.groups()
        began = number
        if resumed is not None:
            if pid not in unfinished:
                continue
            name, start, began = unfinished.pop(pid)
            rest = start + resumed
        if rest.endswith("<unfinished ...>"):
            unfinished[pid] = name, rest, number
        elif (result := rest.rpartition("= ")[2])[:1].isdigit():
            file = _DESCRIPTOR.match(result if name == "openat" else rest)
            path = Path(_bytes(file[1]).decode()) if file else None
            yield Call(name, path, [*map(_bytes, _TEXT.findall(rest))], "O_CREAT" in rest, began, number)


def moment_of(calls, *words, name="sendto"):
    """When the process first began such a call with all these words in it."""
    moments = [call.began for call in calls if call.name == name and _says(call, words)]
    assert moments, f"no {name} with {words}"
    return min(moments)


def surviving(calls, moment, existing):
    """By name, what was written to each file that a power cut at `moment` would leave."""
    written, synced, named = defaultdict(list), defaultdict(lambda: -1), {}
    for call in (call for call in calls if call.ended < moment):
        if call.name in ("write", "pwrite64"):
            written[call.path].append(call)
        elif call.name in ("fsync", "fdatasync"):
            synced[call.path] = max(synced[call.path], call.began)
        elif call.name.startswith("mkdir"):
            named[Path(call.texts[0].decode())] = call.ended
        elif call.name.startswith("rename"):
            old, new = (Path(text.decode()) for text in call.texts)
            written[new], synced[new], named[new] = written.pop(old, []), synced.pop(old, -1), call.ended
        elif call.creates and call.path not in existing:
            named.setdefault(call.path, call.ended)
    return {
        path: b"".join(call.texts[0] for call in writes if call.ended < synced[path])
        for path, writes in written.items()
        if path and all(named.get(each, -2) < synced[each.parent] for each in (path, *path.parents))
    }


def _says(call, words):
    said = b" ".join(call.texts)
    return any(all(word.encode() in text for word in words) for text in (said, _unmasked(said)))


def _unmasked(frame):
    """The text of a short WebSocket frame that a client sends."""
    is_one = frame[:1] == b"\x81" and len(frame) > 6 and 0x80 <= frame[1] < 0xFE
    return bytes(byte ^ mask for byte, mask in zip(frame[6:], cycle(frame[2:6]))) if is_one else b""


def _bytes(escaped):
    return bytes.fromhex(escaped.replace("\\x", ""))
