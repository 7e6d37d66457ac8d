"""Turns the tree into Structs, going on past a problem so that all of them get reported.

msgspec's own decoder stops at the first, and knows neither lines nor `${NAME}`.
"""

import math
import re
from collections.abc import Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT

from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.paths import expand_home
from clawtrio.config.restrictions import lost_restrictions
from clawtrio.config.schema.base import Aliases, Section
from clawtrio.config.tree import MAX_REPORTED, Node, Report
from clawtrio.config.typos import restricting_key_meant, suggestion
from clawtrio.config.variables import substitute, unset_variable

S = TypeVar("S", bound=Section)

_INVALID: Any = object()
_NAMES = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    tuple: "a list in [ ]",
    Mapping: "an object in { }",
    Section: "an object in { }",
}


class Shape(msgspec.Struct, frozen=True):
    """An annotation, taken apart once."""

    kind: Any
    arguments: tuple[Any, ...] = ()
    notes: tuple[Any, ...] = ()

    @property
    def bounds(self) -> msgspec.Meta:
        return next((note for note in self.notes if isinstance(note, msgspec.Meta)), msgspec.Meta())


class Keys(msgspec.Struct, frozen=True):
    """The keys that one Section accepts, with those of its bases."""

    # JSON key to field name and annotation.
    fields: dict[str, tuple[str, Any]]
    mandatory: tuple[str, ...]
    unsupported: frozenset[str]
    bookkeeping: frozenset[str]
    harmless: dict[str, tuple[Any, ...]]


class Decoder:
    """Decodes nodes into Sections, substituting variables and adding each problem to the report."""

    def __init__(self, report: Report, environment: Mapping[str, str], home: Path) -> None:
        self._report = report
        self._environment = environment
        self._home = home

    def section(self, cls: type[S], node: Node, path: KeyPath, **derived: Any) -> S:
        """Raises ConfigError, with all problems reported so far, if there is any."""
        section: S = self._section(cls, node, path, derived)
        self._report.raise_errors()
        return section

    def _section(self, cls: type[Section], node: Node, path: KeyPath, derived: Mapping[str, Any] = {}) -> Any:
        if cls.shorthand and isinstance(node.value, str):
            node = node.holding({cls.shorthand: node})
        if not isinstance(node.value, dict):
            return self._refuse(node, path, f"must be {_NAMES[Section]}.")
        cls = cls.concrete()
        keys = keys_of(cls)
        values = dict(derived)
        for key, child in node.value.items():
            if child.value is None or key in keys.bookkeeping:
                continue
            if key in keys.fields:
                name, annotation = keys.fields[key]
                values[name] = self._value(shape_of(annotation), child, (*path, key))
            elif key in keys.unsupported:
                self._unsupported(child, (*path, key), keys.harmless.get(key, ()))
            elif cls.other_keys:
                shape = shape_of(get_args(cls.__annotations__[cls.other_keys])[1])
                values.setdefault(cls.other_keys, {})[key] = self._value(shape, child, (*path, key))
            else:
                self._unknown(key, child, path, keys)
        missing = [key for key in keys.mandatory if node.child(key) is None]
        for key in missing:
            self._report.error(node, path, f'needs the key "{key}".')
        return _INVALID if missing else cls(**values)

    def _unknown(self, key: str, node: Node, section: KeyPath, keys: Keys) -> None:
        if len(self._report.errors) > MAX_REPORTED:
            return
        path, known = (*section, key), [*keys.fields, *keys.unsupported]
        # Few configs need the table, and every command imports this module.
        from clawtrio.config.lacking import harmless_values

        if (harmless := harmless_values(path)) is not None:
            self._unsupported(node, path, harmless)
        elif meant := restricting_key_meant(key, section, known):
            message = (
                f'unknown key, too close to one that restricts access to ignore. Did you mean "{meant}"?'
            )
            self._report.error(node, path, message)
        elif not self._refuse_restrictions(node, path, is_listed=False):
            self._report.warn(node, path, f"unknown key, ignored.{suggestion(key, known)}")

    def _unsupported(self, node: Node, path: KeyPath, harmless: tuple[Any, ...]) -> None:
        if node.plain() in harmless or self._refuse_restrictions(node, path, is_listed=True):
            return
        if not _switched_off(node):
            self._report.warn(node, path, "not supported by clawtrio, ignored.")

    def _refuse_restrictions(self, node: Node, path: KeyPath, *, is_listed: bool) -> bool:
        """Whether a key that we would ignore held any."""
        lost = list(islice(lost_restrictions(path, node, is_listed=is_listed), MAX_REPORTED))
        for inner_path, inner, message in lost:
            self._report.error(inner, inner_path, message)
        return bool(lost)

    def _value(self, shape: Shape, node: Node, path: KeyPath) -> Any:
        kind, value = shape.kind, node.value
        if kind is Union:
            fitting = (option for option in shape.arguments if _fits(option, value))
            return self._value(next(fitting, shape.arguments[0]), node, path)
        if kind is Section:
            return self._section(shape.arguments[0], node, path)
        if isinstance(value, list) and kind in (tuple, Any):
            inner = shape.arguments[0] if kind is tuple else shape
            items = (self._value(inner, item, (*path, index)) for index, item in enumerate(value))
            return tuple(items) if kind is tuple else list(items)
        if isinstance(value, dict) and kind in (Mapping, Any):
            inner = shape.arguments[1] if kind is Mapping else shape
            given = {key: item for key, item in value.items() if item.value is not None or kind is Any}
            return {key: self._value(inner, item, (*path, key)) for key, item in given.items()}
        if isinstance(value, str) and "${" in value:
            value = substitute(value, self._environment, self._report.name(path))
            if kind not in (str, Any) and (name := unset_variable(value)):
                return self._refuse(node, path, f"needs the variable {name}, which is not set.")
        return value if kind is Any else self._scalar(shape, value, node, path)

    def _scalar(self, shape: Shape, value: Any, node: Node, path: KeyPath) -> Any:
        kind = shape.kind
        if kind is Literal:
            return self._word(shape, value, node, path)
        if kind is str and type(value) in (str, int):
            return self._text(shape, str(value), node, path)
        if isinstance(value, str):
            value = _unquote(value)
        if kind is bool and isinstance(value, bool):
            return value
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if kind in (int, float) and type(value) in (int, kind):
            return self._number(shape, value, node, path)
        return self._refuse(node, path, f"must be {_NAMES[kind]}.")

    def _text(self, shape: Shape, text: str, node: Node, path: KeyPath) -> Any:
        if "path" in shape.notes:
            if "\0" in text:
                return self._refuse(node, path, "is a path, and cannot hold a NUL character.")
            return expand_home(text.strip(), self._home)
        if "denied" in shape.notes and (name := unset_variable(text)):
            self._report.warn(node, path, f"denies everything until the variable {name} is set.")
            return "*"
        return text.strip() if "trimmed" in shape.notes else text

    def _word(self, shape: Shape, value: Any, node: Node, path: KeyPath) -> Any:
        word = value.strip().lower() if isinstance(value, str) else ""
        for note in shape.notes:
            if isinstance(note, Aliases):
                word = note.words.get(word, word)
        if word in shape.arguments:
            return word
        choices = ", ".join(f'"{choice}"' for choice in shape.arguments)
        return self._refuse(node, path, f"must be one of {choices}.{suggestion(word, shape.arguments)}")

    def _number(self, shape: Shape, number: float, node: Node, path: KeyPath) -> Any:
        bounds = shape.bounds
        if not -(2**63) < number < 2**63 or math.isnan(number):
            return self._refuse(node, path, "is too large, or not a number.")
        if bounds.ge is not None and number < bounds.ge:
            return self._refuse(node, path, f"must be at least {bounds.ge}.")
        if bounds.le is not None and number > bounds.le:
            return self._refuse(node, path, f"must be at most {bounds.le}.")
        return number

    def _refuse(self, node: Node, path: KeyPath, message: str) -> Any:
        self._report.error(node, path, message)
        return _INVALID


@cache
def shape_of(annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return msgspec.structs.replace(shape_of(arguments[0]), notes=arguments[1:])
    if origin in (Union, UnionType):
        options = tuple(shape_of(option) for option in arguments if option is not NoneType)
        return options[0] if len(options) == 1 else Shape(Union, options)
    if origin is Literal:
        return Shape(Literal, arguments)
    if origin:
        return Shape(origin, tuple(shape_of(argument) for argument in arguments if argument is not ...))
    return Shape(Section, (annotation,)) if issubclass(annotation, Section) else Shape(annotation)


@cache
def keys_of(cls: type[Section]) -> Keys:
    bases = [base for base in reversed(cls.__mro__) if issubclass(base, Section)]

    def inherited(name: str) -> list[Any]:
        return [getattr(base, name) for base in bases]

    internal = [*cls.derived.split(), cls.other_keys]
    # msgspec.structs.fields would evaluate every annotation again, which slows every command.
    annotations = {name: hint for table in inherited("__annotations__") for name, hint in table.items()}
    names = zip(cls.__struct_encode_fields__, cls.__struct_fields__, strict=True)
    fields = {key: (name, annotations[name]) for key, name in names if name not in internal}
    defaults = dict(zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False))
    return Keys(
        fields=fields,
        mandatory=tuple(
            key for key, (name, _) in fields.items() if defaults.get(name, NODEFAULT) is NODEFAULT
        ),
        unsupported=frozenset(" ".join(inherited("unsupported")).split()),
        bookkeeping=frozenset(" ".join(inherited("bookkeeping")).split()),
        harmless={key: values for table in inherited("harmless") for key, values in table.items()},
    )


def _fits(shape: Shape, value: Any) -> bool:
    if shape.kind is Literal:
        return isinstance(value, str) and value.strip().lower() in shape.arguments
    return type(value) is (dict if shape.kind is Section else shape.kind)


def _switched_off(node: Node) -> bool:
    """A feature that we lack, turned off, is what the user gets."""
    enabled = node.child("enabled")
    return enabled is not None and enabled.value is False


def _unquote(text: str) -> Any:
    """`port: "${PORT}"` is the only way to take a number or a switch from a variable."""
    word = text.strip().lower()
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", word):
        return float(word) if "." in word else int(word)
    return {"true": True, "false": False}.get(word, text)
