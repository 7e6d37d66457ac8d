"""Finds the places where a config writes a person's id, and takes it out of them."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from clawtrio.config import CHANNELS
from clawtrio.config.channel_type import channel_type
from clawtrio.config.editing.edit import Draft
from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.people import split_channel
from clawtrio.config.pins import user_name_key
from clawtrio.config.variables import substitute
from clawtrio.people.household import Household

# The keys under `channels.<name>` that list senders.
_SENDER_LISTS = ("allowFrom", "groupAllowFrom", "users")


class Reference(NamedTuple):
    """One item of a list of people."""

    list_path: KeyPath
    position: int
    # With its variables unresolved.
    written: str
    # An item that names no channel stands for that id on each.
    ids: tuple[str, ...]


def references_to(draft: Draft, household: Household, ids: Collection[str]) -> list[Reference]:
    found = []
    for path, items, channel in _lists(draft.values):
        for position, item in enumerate(items):
            text = substitute(str(item), household.config.environment, "")
            if not set(meant := ids_meant(household, text, channel)).isdisjoint(ids):
                found.append(Reference(path, position, str(item), meant))
    return found


def ids_meant(household: Household, text: str, list_channel: str | None = None) -> tuple[str, ...]:
    named, rest = split_channel(text)
    meant = []
    for channel in [named.name] if named else [list_channel] if list_channel else CHANNELS:
        own = channel_type(channel).canonical_id(rest)
        meant.append(f"{channel}:{household.records.pins.get(user_name_key(channel, own), own)}")
    return tuple(meant)


def admits_directly(reference: Reference) -> bool:
    """Whether the list is an account's `allowFrom`, which admits nobody once it is empty."""
    match reference.list_path:
        case ("channels", _, "accounts", _, *rest) | ("channels", _, *rest):
            return rest in (["allowFrom"], ["dm", "allowFrom"])
    return False


def drop_references(draft: Draft, references: Collection[Reference]) -> None:
    by_list: dict[KeyPath, list[Reference]] = {}
    for reference in references:
        by_list.setdefault(reference.list_path, []).append(reference)
    for path, found in by_list.items():
        gone = {each.position for each in found}
        rest = [item for position, item in enumerate(draft.get(path)) if position not in gone]
        if rest or admits_directly(found[0]):
            draft.set(path, rest)
        elif path[0] in ("people", "session", "commands"):
            draft.unset(path[:2] if path[0] == "people" else path)
        # Any other list keeps its last item, since an empty one can mean that everyone is let in.


def _lists(values: Any) -> Iterator[tuple[KeyPath, list[Any], str | None]]:
    """Each list of people, with the channel that its items belong to."""
    for path, items in _all_lists(values, ()):
        match path:
            case ("people", _, "ids") | ("commands", "ownerAllowFrom") | ("session", "identityLinks", _):
                yield path, items, None
            case ("channels", str(channel), *_, key) if key in _SENDER_LISTS:
                yield path, items, channel
            case (*_, "elevated", "allowFrom", str(channel)):
                yield path, items, channel


def _all_lists(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, list[Any]]]:
    if isinstance(value, list):
        yield path, value
    if isinstance(value, list | dict):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _all_lists(inner, (*path, key))
