r"""Reading and writing JSON: plain values with orjson (`loads`, `loads_object`, `dumps`), Structs
with msgspec (`decode`, `decoder`, `encode`).

One rule holds for all of them, in both directions: a lone surrogate becomes "?". JavaScript writes
one (`"\ud83d"`) where it cuts a text inside an emoji, and Python makes one of each byte in a file name
that is not UTF-8. Both libraries refuse it, as model servers do, so without the rule one such
character would make a message unreadable, or a session unwritable, for good. The rule is applied only
after a first attempt has failed, so sound JSON does not pay for it.

Reading raises `msgspec.DecodeError`, a ValueError, for every fault, too deep a nesting included.
Integers are exact at any size. NaN and the infinities are not JSON: they are refused when read, and
written as null.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar, overload

import msgspec
import orjson

from clawtrio.files import decode_text

T = TypeVar("T")
Source = str | bytes | msgspec.Raw

# An escaped backslash and a whole pair are matched too, so that no part of them is taken for a lone half.
_ESCAPE = re.compile(
    r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")
# The shortest integer that does not fit in 64 bits has 19 digits.
_LONG_NUMBER = re.compile(rb"[0-9]{19}")
_ORJSON_WRITE_DEPTH = 254
_FAULTS = (msgspec.DecodeError, UnicodeError, RecursionError)

_encode = msgspec.json.Encoder().encode


def well_formed(text: str) -> str:
    """`text` as UTF-8 can hold it: each pair of surrogates is joined, and each lone one replaced."""
    try:
        text.encode()
    except UnicodeEncodeError:
        paired = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        return paired.encode(errors="replace").decode()
    return text


def well_formed_json(source: str) -> str:
    """JSON or JSON5 source with each lone surrogate replaced, whether it is escaped or not."""
    return _ESCAPE.sub(lambda escape: "?" if escape[1] else escape[0], well_formed(source))


def loads(source: Source) -> Any:
    """The dicts, lists and scalars that `source` holds."""
    data = well_formed(source).encode() if isinstance(source, str) else bytes(source)
    try:
        return _loads(data)
    except ValueError:
        data = _repaired(data).encode()
    try:
        return _loads(data)
    except ValueError as error:
        raise msgspec.DecodeError(str(error)) from None


def loads_object(source: Source) -> dict[str, Any]:
    """`loads` for a JSON object. Anything else raises `msgspec.ValidationError`, a DecodeError."""
    value = loads(source)
    return value if isinstance(value, dict) else msgspec.convert(value, dict)


def _loads(data: bytes) -> Any:
    """orjson, except where it would round an integer or return more depth than can be written back."""
    if not _LONG_NUMBER.search(data):
        value = orjson.loads(data)
        if len(data) <= 2 * _ORJSON_WRITE_DEPTH or _is_shallow(value):
            return value
    return decode(data, Any)


def _is_shallow(value: object) -> bool:
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    return True


def dumps(value: object, *, indent: bool = False, sort_keys: bool = False, ascii_only: bool = False) -> bytes:
    """Compact JSON in UTF-8, or indented by two spaces. `value` may hold Structs and `msgspec.Raw`.

    `ascii_only` escapes every other character, for output whose encoding is not ours to choose.
    """
    option = (orjson.OPT_INDENT_2 if indent else 0) | (orjson.OPT_SORT_KEYS if sort_keys else 0)
    try:
        data = orjson.dumps(value, None if option else _fragment, option)
    except orjson.JSONEncodeError:
        # orjson refuses Structs, lone surrogates, integers beyond 64 bits, keys that are not strings
        # and deep nesting. msgspec writes them.
        data = encode(value)
        if sort_keys:
            data = msgspec.json.encode(loads(data), order="sorted")
        if indent:
            data = msgspec.json.format(data, indent=2)
    return _NOT_ASCII.sub(_escaped, data.decode()).encode() if ascii_only else data


def _fragment(value: object) -> orjson.Fragment:
    if not isinstance(value, msgspec.Raw):
        raise TypeError
    return orjson.Fragment(bytes(value))


def _escaped(characters: re.Match[str]) -> str:
    return "\\u" + characters[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


@overload
def decode(source: Source, kind: type[T], *, strict: bool = True) -> T: ...
@overload
def decode(source: Source, kind: Any, *, strict: bool = True) -> Any: ...
def decode(source: Source, kind: Any, *, strict: bool = True) -> Any:
    """`source` as a `kind`. JSON of another shape raises `msgspec.ValidationError`, a DecodeError.

    Without `strict`, a number or a boolean may be written as a string.
    """
    try:
        return msgspec.json.decode(source, type=kind, strict=strict)
    except _FAULTS as error:
        return _decode_again(source, msgspec.json.Decoder(kind, strict=strict).decode, error)


@overload
def decoder(kind: type[T]) -> Callable[[Source], T]: ...
@overload
def decoder(kind: Any) -> Callable[[Source], Any]: ...
def decoder(kind: Any) -> Callable[[Source], Any]:
    """`decode` for one `kind`, which is examined once. For code that runs for each message."""
    parse = msgspec.json.Decoder(kind).decode

    def decode_kind(source: Source) -> Any:
        try:
            return parse(source)
        except _FAULTS as error:
            return _decode_again(source, parse, error)

    return decode_kind


def _decode_again(source: Source, parse: Callable[[str], Any], error: Exception) -> Any:
    if isinstance(error, msgspec.ValidationError):
        raise error
    try:
        return parse(_repaired(source))
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None


def _repaired(source: Source) -> str:
    try:
        text = source if isinstance(source, str) else decode_text(bytes(source), "surrogatepass")
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not in UTF-8") from None
    return well_formed_json(text)


def encode(value: object) -> bytes:
    """Compact JSON in UTF-8, of a Struct or of a value that holds Structs."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_with_well_formed_strings(msgspec.to_builtins(value, builtin_types=(msgspec.Raw,))))


def _with_well_formed_strings(value: object) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return dict(map(_with_well_formed_strings, value.items()))
    if isinstance(value, list | tuple):
        return list(map(_with_well_formed_strings, value))
    return value


def pointed_at(value: Any, pointer: str) -> Any:
    """The part that a JSON pointer (RFC 6901) names. None where it leads nowhere."""
    head, *steps = pointer.split("/")
    for step in steps:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(value, dict) else None
    return None if head else value
