"""Advice on values that are free text to the schema, and do nothing unless they name something real."""

from collections.abc import Iterator, Mapping

from clawtrio.config.deny_lists import tool_lists, tool_meant
from clawtrio.config.people import is_time_zone
from clawtrio.config.schema.root import Config
from clawtrio.config.tree import format_path
from clawtrio.config.typos import nearest
from clawtrio.config.variables import unset_variable
from clawtrio.registry import CHANNELS


def check_names(config: Config) -> Iterator[str]:
    yield from _check_allow_lists(config)
    yield from _check_channel_keys(config)
    yield from _check_time_zone(config.agents.defaults.user_timezone)


def _check_allow_lists(config: Config) -> Iterator[str]:
    """A near miss here only allows less. In a deny list it stops the load."""
    for path, lists in tool_lists(config):
        for entry in lists.allow or ():
            if meant := tool_meant(entry.strip().lower()):
                setting = format_path((*path, "allow"))
                yield f'{setting} holds "{entry}", which is no built-in tool. Did you mean "{meant}"?'


def _check_channel_keys(config: Config) -> Iterator[str]:
    known, queue = (*CHANNELS, "webchat"), config.messages.queue
    tables: dict[str, Mapping[str, object]] = {
        "queue.byChannel": queue.by_channel,
        "queue.debounceMsByChannel": queue.debounce_ms_by_channel,
        "inbound.byChannel": config.messages.inbound.by_channel,
    }
    for path, table in tables.items():
        for key in table:
            if key not in known and (meant := nearest(key, known)):
                yield f'messages.{path}.{key} names no channel, and has no effect. Did you mean "{meant}"?'


def _check_time_zone(name: str | None) -> Iterator[str]:
    if name and not unset_variable(name) and not is_time_zone(name):
        yield (
            f'agents.defaults.userTimezone is "{name}", which is no time zone, so no message can be '
            "answered. Write it like Europe/Berlin."
        )
