"""`jobs.json`, in Clawdbot's format. Everything here blocks.

It is replaced whole, so a crash leaves the old file or the new. A damaged one is copied aside before
anything overwrites it. Records and fields that we cannot use are written back as they were.
"""

import glob
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyjson5

from clawtrio import jsonio
from clawtrio.automation import run_log
from clawtrio.automation.editing import JOB_FIELDS, SCHEDULE_SPELLINGS, read_job
from clawtrio.automation.jobs import Job
from clawtrio.automation.progress import Recorded, caught_up, checksum
from clawtrio.automation.schedule import adopted
from clawtrio.errors import UserError
from clawtrio.files import decode_text, file_stamp, write_atomic
from clawtrio.json_salvage import whole_objects

MAX_BYTES = 16 * 2**20
MAX_NESTING = 16

# The objects in a job whose unknown fields are kept, and the other spellings of their known ones.
_PARTS = {"schedule": (*SCHEDULE_SPELLINGS, "tz"), "payload": ("provider",), "delivery": ()}


class Faulty(NamedTuple):
    """A stored job that is whole but for its schedule."""

    # It has no schedule that can be used, so one in 1970 stands in.
    job: Job
    problem: str


class _Unusable(NamedTuple):
    """A record that is written back as it was."""

    record: Any
    report: str
    faulty: Faulty | None


class Store:
    """Loads and saves the jobs, and keeps what it cannot use so as to write it back."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The checksum of each usable job's state, as the file has it.
        self.checksums: dict[str, int] = {}
        # A job has had a run that the file does not show.
        self.is_behind = False
        self._copies: list[Path] = []
        self._stamp: object = object()
        self._unusable: list[_Unusable] = []
        self._other_fields: dict[str, dict[str, Any]] = {}
        self._top_fields: dict[str, Any] = {}

    @property
    def problems(self) -> list[str]:
        """What was wrong at the last load. Unlike the methods, this does not block."""
        return [each.report for each in self._unusable if each.faulty] + self.other_problems

    @property
    def faulty(self) -> dict[str, Faulty]:
        return {each.faulty.job.id: each.faulty for each in self._unusable if each.faulty}

    @property
    def other_problems(self) -> list[str]:
        return [each.report for each in self._unusable if not each.faulty] + [
            f"{self.path.name} was damaged, and a job may be missing. It is kept as {copy}; "
            "compare it with the list, then delete it."
            for copy in self._copies
        ]

    def has_changed(self) -> bool:
        with self._reading():
            self._copies = [copy for copy in self._copies if copy.exists()]
            return file_stamp(self.path, strict=True) != self._stamp

    def load(self, now_ms: int, recorded: Recorded) -> dict[str, Job]:
        """Raises UserError where the file must be neither believed nor overwritten."""
        with self._reading():
            stamp = file_stamp(self.path, strict=True)
            records, whole = self._records() if stamp else ([], True)
        jobs, changed = self._adopt(records, now_ms, recorded)
        self._copies = sorted(self.path.parent.glob(f"{glob.escape(self.path.name)}.damaged-*"))
        if changed or not whole:
            self.save(jobs.values())
        else:
            self._stamp = stamp
        return jobs

    def save(self, jobs: Collection[Job], changed_ids: Collection[str] = ()) -> None:
        """A faulty job among `changed_ids` has been mended or removed, so its record goes."""
        kept = [each for each in self._unusable if not (each.faulty and each.faulty.job.id in changed_ids)]
        records = [_with_others(job, self._other_fields.get(job.id, {})) for job in jobs]
        content = self._top_fields | {"version": 1, "jobs": records + [each.record for each in kept]}
        encoded = jsonio.dumps(content, indent=True) + b"\n"
        if len(encoded) > MAX_BYTES:
            raise UserError(f"The cron jobs would take over {MAX_BYTES // 2**20} MiB. Remove some.")
        try:
            write_atomic(self.path.resolve(), encoded)
            self._stamp = file_stamp(self.path, strict=True)
        except OSError as error:
            raise UserError(f"Cannot write {self.path}: {error.strerror}. Check the disk.") from None
        self._unusable, self.is_behind = kept, False
        self.checksums = {job.id: checksum(job.state) for job in jobs}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"Cannot read the cron jobs in {self.path}: {error.strerror}. No job runs until it is fixed."
            ) from None

    def _records(self) -> tuple[list[Any], bool]:
        """The file's job records, and whether they are all that it held."""
        with self.path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UserError(f"{self.path} is over {MAX_BYTES // 2**20} MiB, so no job runs. Shorten it.")
        text = decode_text(raw, "replace")
        content = _parsed(text)
        if isinstance(content, dict) and content.get("version", 1) not in (1, "1"):
            raise UserError(f"{self.path} is not of version 1, so no job runs. Upgrade clawtrio.")
        if isinstance(content, dict) and isinstance(content.get("jobs"), list):
            self._top_fields = {key: value for key, value in content.items() if key != "jobs"}
            return content["jobs"], True
        records = [job.fields for job in whole_objects(text, {"id", "schedule", "payload"}, _parsed)]
        if not records:
            raise UserError(
                f"{self.path} is damaged, and no job in it can be read. It has been left as it is. "
                "Fix it, or delete it to start with no jobs."
            )
        write_atomic(self.path.with_name(f"{self.path.name}.damaged-{zlib.crc32(raw):08x}"), raw)
        return records, False

    def _adopt(self, records: list[Any], now_ms: int, recorded: Recorded) -> tuple[dict[str, Job], bool]:
        """The usable jobs, and whether one has gained a time that must be on disk before it runs."""
        jobs: dict[str, Job] = {}
        changed = False
        unusable, self._other_fields, self.checksums, self.is_behind = [], {}, {}, False
        for number, record in enumerate(records, 1):
            try:
                if not isinstance(record, dict):
                    raise UserError("It is not an object.")
                stored = read_job(record, now_ms)
                if stored.id in self.checksums:
                    raise UserError(f"Its id, {stored.id}, is that of an earlier job.")
                log = run_log.path_of(self.path, stored.id)
                if latest := caught_up(stored, recorded, log, now_ms):
                    job = jobs[stored.id] = adopted(latest, now_ms)
                    changed |= job.state.next_run_at_ms != latest.state.next_run_at_ms
            except UserError as error:
                unusable.append((number, record, str(error)))
                continue
            changed |= "createdAtMs" not in record
            self.checksums[stored.id] = checksum(stored.state)
            self.is_behind |= latest is not stored
            if others := _others(record, stored):
                self._other_fields[stored.id] = others
        self._unusable = self._set_aside(unusable, set(self.checksums), now_ms)
        return jobs, changed

    def _set_aside(self, records: list[tuple[int, Any, str]], ids: set[str], now_ms: int) -> list[_Unusable]:
        found = []
        for number, record, problem in records:
            faulty = None
            with suppress(UserError):
                rest = record | {"schedule": {"atMs": 0}} if isinstance(record, dict) else {}
                if (job := read_job(rest, now_ms)).id not in ids:
                    ids.add(job.id)
                    faulty, self._other_fields[job.id] = Faulty(job, problem), _others(rest, job)
            found.append(
                _Unusable(record, f"Job {number} in {self.path} is kept but does not run. {problem}", faulty)
            )
        return found


def _others(record: dict[str, Any], job: Job) -> dict[str, Any]:
    """The fields of the record that `job` has no place for."""
    others = {key: value for key, value in record.items() if key not in JOB_FIELDS}
    for name, spellings in _PARTS.items():
        if (part := getattr(job, name)) and isinstance(written := record[name], dict):
            known = {"kind", *spellings, *part.__struct_encode_fields__}
            if unknown := {key: value for key, value in written.items() if key not in known}:
                others[name] = (type(part), unknown)
    return others


def _with_others(job: Job, others: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = msgspec.to_builtins(job)
    for name in _PARTS.keys() & others.keys():
        kind, unknown = others[name]
        if type(getattr(job, name)) is kind:
            record[name] |= unknown
    return {key: value for key, value in others.items() if key not in _PARTS} | record


def _parsed(text: str) -> Any:
    with suppress(pyjson5.Json5DecoderException):
        return pyjson5.decode(jsonio.well_formed_json(text), maxdepth=MAX_NESTING)
    return None
