"""A stranger gets a code, and the owner approves it for that one account. Everything here blocks.

Clawdbot kept one pair of files for a whole channel. Its approved senders count for every account, and its
waiting requests can be approved for one. Approval adds the sender before it removes the request, so a
crash between the two leaves a request that merely expires. It also adds the sender to `Newcomers`, from
which the gateway tells them.
"""

import contextlib
import logging
import secrets
from collections.abc import Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import msgspec

from clawtrio.access.newcomers import Newcomer, Newcomers
from clawtrio.access.store import ListFile
from clawtrio.clock import iso
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.files import file_stamp, locked
from clawtrio.messages import Sender

log = logging.getLogger(__name__)

CODE_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_LENGTH = 8
CODE_LIFETIME_MS = 60 * 60 * 1000
MAX_WAITING = 3
REJECTION_MS = 7 * 24 * 60 * 60 * 1000
MAX_REJECTED = 200
_MAX_NAME_LENGTH = 100

NoCode = Literal["waiting", "rejected", "full", "unstored"]


class PairingRequest(msgspec.Struct, frozen=True, rename="camel"):
    """A stranger who was given a code, and waits for approval."""

    channel: str
    # None for a request left by Clawdbot, which did not record the account.
    account_id: str | None
    id: str
    code: str
    created_at: str
    meta: dict[str, str]


class Pairing:
    """The approved senders and the waiting requests of one account, in `credentials/`."""

    def __init__(self, credentials_dir: Path, channel: str, account_id: str) -> None:
        self.channel = channel
        self.account_id = account_id
        shared = quote(channel, safe="")
        own = f"{shared}-{quote(account_id, safe='')}"
        self._approved = ListFile(credentials_dir / f"{own}-allowFrom.json", "allowFrom")
        self._waiting = ListFile(credentials_dir / f"{own}-pairing.json", "requests")
        self._rejected = ListFile(credentials_dir / f"{own}-rejected.json", "requests")
        self._newcomers = Newcomers(credentials_dir)
        self._shared_approved = ListFile(credentials_dir / f"{shared}-allowFrom.json", "allowFrom")
        self._shared_waiting = ListFile(credentials_dir / f"{shared}-pairing.json", "requests")
        self._lock = credentials_dir / f".{shared}-pairing.lock"
        self._cache: tuple[object, Set[str]] = (None, frozenset())

    @property
    def approved_file(self) -> Path:
        return self._approved.path

    @property
    def approved_files(self) -> tuple[Path, Path]:
        """All that `paired` reads."""
        return self._approved.path, self._shared_approved.path

    def paired(self) -> Set[str]:
        """Canonical ids, in the order of their approval. Unchanged files cost two `stat` calls."""
        stamps = (file_stamp(self._approved.path), file_stamp(self._shared_approved.path))
        cached_at, ids = self._cache
        if stamps != cached_at:
            approved = map(self._id, self._shared_approved.read() + self._approved.read())
            ids = dict.fromkeys(filter(None, approved)).keys()
            self._cache = (stamps, ids)
        return ids

    def request(self, sender: Sender, now_ms: int) -> str | None:
        """A new code. If there is none, `why_no_code` says why."""
        try:
            with locked(self._lock):
                return self._add_request(sender, now_ms)
        except OSError as error:
            log.warning("A %s pairing request could not be stored: %s", self.channel, error)
            return None

    def why_no_code(self, sender: Sender, now_ms: int) -> NoCode:
        """It is "unstored" where nothing stands against a code."""
        sender_id, waiting = self._id(sender.id), self._live(self._waiting, now_ms)
        if any(self._id(entry["id"]) == sender_id for entry in waiting):
            return "waiting"
        rejected = self._live(self._rejected, now_ms, REJECTION_MS)
        if any(self._id(entry["id"]) == sender_id for entry in rejected):
            return "rejected"
        return "full" if len(waiting) >= MAX_WAITING else "unstored"

    def requests(self, now_ms: int) -> list[PairingRequest]:
        return [
            PairingRequest(
                self.channel,
                account_id,
                self._id(entry["id"]),
                _code(entry["code"]),
                entry["createdAt"],
                _meta(entry),
            )
            for account_id, file in ((self.account_id, self._waiting), (None, self._shared_waiting))
            for entry in self._live(file, now_ms)
        ]

    def approve(self, code: str, now_ms: int) -> PairingRequest | None:
        """Admit the sender who was given `code`. None if no such request waits."""
        with locked(self._lock):
            found = next((each for each in self.requests(now_ms) if each.code == _code(code)), None)
            if found is None:
                return None
            approved = self._approved.read()
            if found.id not in map(self._id, approved):
                self._approved.write([*approved, found.id])
            self._newcomers.add(Newcomer(self.channel, self.account_id, found.id, found.code))
            self._end_requests(found.id, now_ms)
        return msgspec.structs.replace(found, account_id=self.account_id)

    def reject(self, request: PairingRequest, now_ms: int) -> None:
        """End the request. For a while, its sender gets no new code."""
        with locked(self._lock):
            entry = {"id": request.id, "code": request.code, "createdAt": iso(now_ms)}
            self._rejected.write([*self._live(self._rejected, now_ms, REJECTION_MS), entry][-MAX_REJECTED:])
            self._end_requests(request.id, now_ms)

    def _end_requests(self, sender_id: str, now_ms: int) -> None:
        for file in (self._waiting, self._shared_waiting):
            waiting = self._live(file, now_ms)
            others = [entry for entry in waiting if self._id(entry["id"]) != sender_id]
            if others != waiting:
                file.write(others)

    def revoke(self, sender_id: str) -> bool:
        """Whether they were paired. An approval made in Clawdbot ends for every account."""
        unwanted = self._id(sender_id)
        revoked = False
        with locked(self._lock):
            for file in (self._approved, self._shared_approved):
                approved = file.read()
                others = [entry for entry in approved if self._id(entry) != unwanted]
                if unwanted and others != approved:
                    file.write(others)
                    revoked = True
        return revoked

    def _add_request(self, sender: Sender, now_ms: int) -> str | None:
        if self.why_no_code(sender, now_ms) != "unstored":
            return None
        sender_id, waiting = self._id(sender.id), self._live(self._waiting, now_ms)
        code = "".join(secrets.choice(CODE_ALPHABET) for _ in range(CODE_LENGTH))
        names = {"name": sender.name, "username": sender.username}
        meta = {key: value[:_MAX_NAME_LENGTH] for key, value in names.items() if value}
        now = iso(now_ms)
        entry = {"id": sender_id, "code": code, "createdAt": now, "lastSeenAt": now, "meta": meta}
        self._waiting.write([*waiting, entry])
        return code

    def _live(self, file: ListFile, now_ms: int, lifetime_ms: int = CODE_LIFETIME_MS) -> list[dict[str, Any]]:
        return [
            entry
            for entry in file.read()
            if _is_live(entry, now_ms, lifetime_ms) and self._id(entry.get("id"))
        ]

    def _id(self, value: object) -> str:
        return channel_type(self.channel).canonical_id(value) if isinstance(value, str | int) else ""


def pairing_notice(channel: str, sender: Sender, code: str) -> str:
    """What the stranger is told, in Markdown."""
    return (
        "This assistant talks only to people whom its owner has approved.\n\n"
        f"Your id: `{channel_type(channel).canonical_id(sender.id)}`\n"
        f"Pairing code: `{code}`\n\n"
        "Give the owner this code. Within an hour, they can approve you in their chat with me, with "
        f"`/pair approve {code}`, or in a terminal:\n"
        f"`clawtrio pairing approve {channel} {code}`"
    )


def waiting_requests(accounts: Sequence[Pairing], now_ms: int) -> list[PairingRequest]:
    """The requests of all these accounts, each once, oldest first."""
    found = {(each.channel, each.code): each for account in accounts for each in account.requests(now_ms)}
    return sorted(found.values(), key=lambda each: each.created_at)


def approve_code(accounts: Sequence[Pairing], code: str, now_ms: int) -> PairingRequest:
    """Approve `code` for whichever of one channel's accounts gave it out."""
    holders = [each for each in accounts if any(r.code == _code(code) for r in each.requests(now_ms))]
    if len(holders) > 1:
        names = ", ".join(each.account_id for each in holders)
        raise UserError(
            f"Clawdbot did not record which account this request reached. Add --account: {names}."
        )
    if holders and (approved := holders[0].approve(code, now_ms)):
        return approved
    raise _no_such_code(code)


def reject_code(accounts: Sequence[Pairing], code: str, now_ms: int) -> PairingRequest:
    """Reject `code` on each of one channel's accounts where it waits."""
    found = [(each, r) for each in accounts for r in each.requests(now_ms) if r.code == _code(code)]
    if not found:
        raise _no_such_code(code)
    for account, request in found:
        account.reject(request, now_ms)
    return found[0][1]


def _no_such_code(code: str) -> UserError:
    return UserError(
        f"No waiting request has the code {_code(code)}. A code lasts an hour, and the sender gets a new one "
        "by writing again. 'clawtrio pairing list' shows those that wait."
    )


def revoke_sender(accounts: Sequence[Pairing], sender_id: str) -> list[str]:
    """Revoke on all these accounts, and return the ids of those where the sender was paired."""
    holders = [
        each for each in accounts if channel_type(each.channel).canonical_id(sender_id) in each.paired()
    ]
    for account in holders:
        account.revoke(sender_id)
    return [account.account_id for account in holders]


def _code(text: str) -> str:
    return text.strip().upper()


def _meta(entry: dict[str, Any]) -> dict[str, str]:
    meta = entry.get("meta")
    return {key: str(value) for key, value in meta.items()} if isinstance(meta, dict) else {}


def _is_live(entry: Any, now_ms: int, lifetime_ms: int) -> bool:
    with contextlib.suppress(TypeError, KeyError, ValueError):
        created = datetime.fromisoformat(entry["createdAt"])
        age_ms = now_ms - created.replace(tzinfo=created.tzinfo or UTC).timestamp() * 1000
        # A clock that was wrong and has been set back must not leave a code that never expires.
        return isinstance(entry["code"], str) and abs(age_ms) < lifetime_ms
    return False
