"""What removing or forgetting someone did, as the API returns it and the commands print it."""

import msgspec


class StoppedJob(msgspec.Struct, frozen=True):
    id: str
    name: str


class StoppedMessage(msgspec.Struct, frozen=True, rename="camel"):
    """Without its text, which is the person's own."""

    id: str
    session_key: str


class RemovedPerson(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The result of `people.remove` and `pairing.revoke`."""

    # The ids that are out of the household.
    ids: tuple[str, ...] = ()
    name: str | None = None
    # The accounts that they were paired with.
    account_ids: list[str]
    jobs: list[StoppedJob] = []
    messages: list[StoppedMessage] = []
    notes: list[str]


class ForgottenPerson(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The result of `people.forget`."""

    removed: RemovedPerson
    sessions: list[str]
    jobs: list[StoppedJob]
    files: list[str]
    not_deleted: list[str]
