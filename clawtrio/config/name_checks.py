"""Advice on values that are free text to the schema, and do nothing unless they name something real."""

from collections.abc import Iterator, Mapping

import msgspec

from clawtrio.config.schema.root import Config
from clawtrio.config.schema.tools import ToolLists
from clawtrio.config.tool_names import GROUPS, OTHER_NAMES
from clawtrio.config.typos import nearest
from clawtrio.config.variables import unset_variable
from clawtrio.registry import CHANNELS

_TOOLS = frozenset({*GROUPS, *OTHER_NAMES, *CHANNELS, "tts"}.union(*GROUPS.values()))


def check_names(config: Config) -> Iterator[str]:
    for section in ("tools", "agents", "channels"):
        yield from _check_tool_lists(section, getattr(config, section))
    yield from _check_channel_keys(config)
    yield from _check_time_zone(config.agents.defaults.user_timezone)


def _check_tool_lists(path: str, value: object) -> Iterator[str]:
    """Only near misses, since an MCP server's tools may have any name."""
    if isinstance(value, ToolLists):
        for key, entries in (("allow", value.allow), ("deny", value.deny)):
            for entry in entries or ():
                name = entry.strip().lower()
                if "*" not in name and name not in _TOOLS and (meant := nearest(name, _TOOLS, 0.75)):
                    yield f'{path}.{key} holds "{entry}", which is no built-in tool. Did you mean "{meant}"?'
    if isinstance(value, msgspec.Struct):
        for field, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            yield from _check_tool_lists(f"{path}.{key}", getattr(value, field))
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _check_tool_lists(f"{path}.{key}", inner)
    elif isinstance(value, tuple):
        for index, inner in enumerate(value):
            yield from _check_tool_lists(f"{path}[{index}]", inner)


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
    if not name or unset_variable(name):
        return
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        yield (
            f'agents.defaults.userTimezone is "{name}", which is no time zone, so no message can be '
            "answered. Write it like Europe/Berlin."
        )
