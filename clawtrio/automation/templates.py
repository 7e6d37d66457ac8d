"""`{{a.b[0]}}` in a hook's mapping. What is filled in is text, and is not read again."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from clawtrio import jsonio

_PLACE = re.compile(r"\{\{([^{}]*)\}\}")
_STEP = re.compile(r"[^.\[\]]+")
# They carry the hook's token, or another of the sender's secrets, which no prompt may hold.
_SECRET_HEADERS = ("authorization", "proxy-authorization", "x-clawdbot-token", "cookie")


class Delivered(msgspec.Struct, frozen=True):
    # Below `hooks.path`, with no slash at either end.
    path: str
    payload: Any
    headers: Mapping[str, str]
    query: Mapping[str, str]
    now: str


def render(template: str, request: Delivered) -> str:
    """A missing value is empty; an object or a list is JSON."""

    def filled(place: re.Match[str]) -> str:
        value = _value(place[1].strip(), request)
        return value if isinstance(value, str) else "" if value is None else jsonio.dumps(value).decode()

    return _PLACE.sub(filled, template).strip()


def _value(expression: str, request: Delivered) -> Any:
    source, dot, name = expression.partition(".")
    if expression in ("path", "now"):
        return getattr(request, expression)
    if source == "headers" and dot:
        return None if name.lower() in _SECRET_HEADERS else request.headers.get(name.lower())
    if source == "query" and dot:
        return None if name == "token" else request.query.get(name)
    value = request.payload
    if expression == "payload":
        return value.get("payload", value) if isinstance(value, dict) else value
    for step in _STEP.findall(name if source == "payload" else expression):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and re.fullmatch(r"\d{1,9}", step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
