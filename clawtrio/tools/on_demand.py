"""Tools that are too many for the prompt. The model finds them with one tool, and runs them with another.

The list of tools therefore stays the same all through a session. Adding each tool as it is found would
end the provider's prompt cache, and invalidate the reasoning that is signed together with that list.
"""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, field

from clawtrio import jsonio
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError

SEARCH, RUN = "tool_search", "tool_run"
MAX_DESCRIBED = 5
MAX_NAMED = 100
MAX_FOUND_CHARS = 50_000
_MAX_QUERY_WORDS = 12
# For the names of tools in the description of `tool_search`, shared among the servers.
_PREVIEW_CHARS = 1600
# Listed tools may take a tenth of the model's window, within these bounds.
_MIN_TOKENS, _MAX_TOKENS = 1000, 10_000


class SearchArguments(Arguments, frozen=True, kw_only=True):
    query: Annotated[str, Meta(description="Keywords, a tool's name, or a server's name")]


class RunArguments(Arguments, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(description="The tool's full name")]
    arguments: Annotated[dict[str, Any], Meta(description="As its parameters describe")] = field(
        default_factory=dict
    )


def left_out(tools: Sequence[Tool[Any]], max_tools: int, window: int) -> frozenset[str]:
    """The tools to offer on demand. Servers are listed whole while they fit, the smallest first."""
    tokens_left = min(max(window // 10, _MIN_TOKENS), _MAX_TOKENS)
    names: set[str] = set()
    for group in sorted(_by_server(tools).values(), key=len):
        tokens = sum(len(tool.spec.json) for tool in group) // 4 if len(group) <= max_tools else None
        if tokens is not None and tokens <= tokens_left:
            max_tools, tokens_left = max_tools - len(group), tokens_left - tokens
        else:
            names.update(tool.name for tool in group)
    return frozenset(names)


def search_tool(tools: Sequence[Tool[Any]]) -> Tool[SearchArguments]:
    servers = _by_server(tools)
    lines = [f"Find more tools and their parameters, then use them with {RUN}. There are:"]
    for server, group in servers.items():
        names = ", ".join(tool.name.removeprefix(f"{server}__") for tool in group)
        if len(names) > (room := _PREVIEW_CHARS // len(servers)):
            names = f"{names[:room].rpartition(' ')[0]} ..."
        lines.append(f"{server}__* ({len(group)}): {names}")
    return Tool(SEARCH, "\n".join(lines), SearchArguments, partial(_search, tools))


async def _refuse_nesting(context: Context, arguments: RunArguments) -> None:
    raise ToolError(f"Give the name of a tool that {SEARCH} found.")


# The toolbox replaces a call of this with the call that it holds, before any check.
RUN_TOOL = Tool(RUN, f"Use a tool that {SEARCH} found.", RunArguments, _refuse_nesting)


async def _search(tools: Sequence[Tool[Any]], context: Context, arguments: SearchArguments) -> str:
    found = _ranked(tools, arguments.query.strip().lower())
    if not found:
        return f"No tool matches. Try other words, or a server's name: {', '.join(_by_server(tools))}."
    lines: list[str] = []
    room = MAX_FOUND_CHARS
    for tool in found[:MAX_DESCRIBED]:
        entry = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        line = jsonio.dumps(entry).decode()
        if lines and len(line) > room:
            break
        lines.append(line[:room])
        room -= len(line)
    if rest := [tool.name for tool in found[len(lines) :]]:
        more = f" and {len(rest) - MAX_NAMED} more" if len(rest) > MAX_NAMED else ""
        lines.append(
            f"Search for one of these by name to see its parameters: {', '.join(rest[:MAX_NAMED])}{more}"
        )
    return "\n".join(lines)


def _ranked(tools: Sequence[Tool[Any]], query: str) -> list[Tool[Any]]:
    """A rare word counts for more than a common one, and a word in the name for more than in the text."""
    if named := [tool for tool in tools if query in (name := tool.name.lower(), name.partition("__")[2])]:
        return named
    texts = {tool: (tool.name.lower(), tool.description.lower()) for tool in tools}
    scores = dict.fromkeys(tools, 0.0)
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", query)))[:_MAX_QUERY_WORDS]
    for word in words:
        stem = word.removesuffix("s") if len(word) > 3 else word
        hits = {
            tool: weight
            for tool, (name, description) in texts.items()
            if (weight := 3 * (stem in name) + (stem in description))
        }
        for tool, weight in hits.items():
            scores[tool] += weight * math.log(1 + len(tools) / len(hits))
    return sorted((tool for tool in tools if scores[tool] or not words), key=lambda tool: -scores[tool])


def _by_server(tools: Sequence[Tool[Any]]) -> dict[str, list[Tool[Any]]]:
    groups: dict[str, list[Tool[Any]]] = {}
    for tool in tools:
        if tool.server:
            groups.setdefault(tool.server.name, []).append(tool)
    return groups
