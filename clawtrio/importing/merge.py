"""A second import of the same folder adds what is new there. Whatever changed on our side stays.

The receipt has a digest of each file and session as the last import wrote it. What still has that digest is
replaced. Names are digests too, so that the receipt says nothing of a person whose data was deleted.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.errors import UserError
from clawtrio.files import make_directory
from clawtrio.importing import in_place
from clawtrio.importing.finding import RECEIPT
from clawtrio.importing.jobs import Record
from clawtrio.importing.move import Move
from clawtrio.importing.source import items, section
from clawtrio.importing.stage import walk
from clawtrio.importing.transcripts import derived_id
from clawtrio.journal import marks, session_index
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

MAX_NAMED_CONFLICTS = 20
# Such a file is gone because OpenClaw has revoked the last of its senders, or has answered its message.
_ENDS_WITH_THEIRS = ("credentials/*-allowFrom.json", "backlog/*/*.json")


class Receipt(msgspec.Struct, frozen=True):
    source: str = ""
    files: dict[str, str] = {}
    # The `updated_at` of each.
    sessions: dict[str, int] = {}
    jobs: list[str] = []


def read_receipt(state_dir: Path) -> Receipt:
    try:
        return jsonio.decode((state_dir / RECEIPT).read_bytes(), Receipt)
    except FileNotFoundError:
        return Receipt()
    except ValueError:
        raise UserError(
            f"{state_dir / RECEIPT} is damaged. Delete it, and the next import sets this state aside."
        ) from None


def name_of(text: object) -> str:
    return hashlib.sha256(os.fsencode(str(text))).hexdigest()[:20]


def digests(move: Move) -> dict[str, str]:
    return {name_of(name): _digest(move.stage.folder / name) for name in _staged(move)}


def _staged(move: Move) -> Iterator[Path]:
    folder = move.stage.folder
    found = walk(
        folder, {move.stage.scratch, folder / folder.name, folder / "config.lock", folder / ".people.lock"}
    )
    return (path.relative_to(folder) for path, mode in found if not stat.S_ISDIR(mode))


def _digest(path: Path) -> str:
    if path.is_symlink():
        return name_of(path.readlink())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def merge_files(move: Move, ours: Path, last: Receipt, fresh: Mapping[str, str]) -> None:
    stage, conflicts = move.stage.folder, []
    for name in list(_staged(move)):
        if name_of(name) in last.files and not os.path.lexists(ours / name):
            (stage / name).unlink()
    for path, mode in walk(ours, {ours / RECEIPT, *filter(in_place.stays, ours.iterdir())}):
        copy = stage / (name := path.relative_to(ours))
        if stat.S_ISDIR(mode):
            if copy.is_symlink() or copy.is_file():
                copy.unlink()
            copy.mkdir(mode & 0o777 | 0o700, exist_ok=True)
            continue
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            continue
        new, before = fresh.get(name_of(name)), last.files.get(name_of(name))
        if before and not new and any(map(name.match, _ENDS_WITH_THEIRS)) and _digest(path) == before:
            continue
        if new:
            if _digest(path) in (before, new):
                continue
            if new != before and name.match("agents/*/sessions/*.jsonl"):
                # Both went on with this conversation. OpenClaw's version becomes history.
                copy.rename(copy.with_name(f"{derived_id(copy.name, new)}.jsonl"))
            conflicts += [name] if new != before else []
        if copy.is_dir() and not copy.is_symlink():
            shutil.rmtree(copy)
        copy.unlink(missing_ok=True)
        keep_file(path, copy)
    for name in sorted(conflicts)[:MAX_NAMED_CONFLICTS]:
        other = "is kept as history" if name.suffix == ".jsonl" else "is left behind"
        move.report.notes.append(f"{name} has changed on both sides. Ours stays, and OpenClaw's {other}.")
    if conflicts[MAX_NAMED_CONFLICTS:]:
        move.report.notes.append(f"So have {len(conflicts) - MAX_NAMED_CONFLICTS} more files.")


def keep_file(file: Path, to: Path) -> None:
    """A second name needs no space. The journal is copied, since the import goes on to change it."""
    make_directory(to.parent)
    try:
        if not file.name.startswith("journal."):
            return os.link(file, to, follow_symlinks=False)
    except OSError:
        pass
    shutil.copy2(file, to, follow_symlinks=False)


def merge_sessions(db: Connection, entries: Mapping[str, SessionEntry], last: Receipt) -> None:
    for key, entry in entries.items():
        ours = session_index.get(db, agent_id := SessionKey.parse(key).agent_id, key)
        if (ours.updated_at if ours else None) == last.sessions.get(name_of(key)):
            session_index.put(db, agent_id, key, entry)


def merge_cursors(db: Connection, cursors: Mapping[str, str]) -> None:
    """Of two positions of one bot, the later counts."""
    for name, cursor in cursors.items():
        bot, _, update = cursor.partition(":")
        our_bot, _, our_update = (marks.get(db, name) or f"{bot}:-1").partition(":")
        if our_bot.partition("@")[0] == bot and int(update) > int(our_update):
            marks.put(db, name, cursor)


def merged_jobs(move: Move, ours: list[Any], theirs: list[Record], last: Receipt) -> list[Any]:
    """A run on either side counts, so no job fires twice."""
    by_id = {job["id"]: job for job in theirs}
    jobs = []
    for job in items(ours):
        job_id = str(section(job).get("id"))
        other = by_id.pop(job_id, None)
        if other and _last_run(other) > _last_run(job):
            job = job | {"state": other["state"], "enabled": job.get("enabled", True) and other["enabled"]}
        elif name_of(job_id) in last.jobs and job.get("enabled", True) and _has_ended(other, job):
            job = job | {"enabled": False}
            move.report.notes.append(f"The job '{job.get('name')}' has ended in OpenClaw, and now here too.")
        jobs.append(job)
    return jobs + [job for job_id, job in by_id.items() if name_of(job_id) not in last.jobs]


def _last_run(job: Record) -> int:
    return int(section(job, "state").get("lastRunAtMs") or 0)


def _has_ended(theirs: Record | None, ours: Record) -> bool:
    """OpenClaw deletes a one-off job after its run."""
    return theirs is None or (not theirs["enabled"] and theirs["updatedAtMs"] > ours.get("updatedAtMs", 0))
