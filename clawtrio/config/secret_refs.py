"""Replaces each secret object, `{source, provider, id}`, with its value. It blocks.

A value that cannot be had leaves a marker, which stops only what needs it, as an unset variable does.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.config.decode import Decoder
from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.paths import Paths
from clawtrio.config.reader import parse
from clawtrio.config.schema.root import Config
from clawtrio.config.schema.secrets import SecretProvider, SecretRef, Secrets
from clawtrio.config.tree import ConfigError, Node, Report, Source
from clawtrio.config.variables import escaped, substitute, unavailable, unset_variable
from clawtrio.files import decode_text

MAX_FILE_BYTES = 2**20

_NAME = r"[A-Z_][A-Z0-9_]*"


class _Unavailable(Exception):
    """Its message says why, and holds nothing of a secret."""


def with_secrets(
    root: Node, paths: Paths, environment: Mapping[str, str], report: Report
) -> tuple[Node, list[Path]]:
    """The tree with values in place of the objects, and the file of each provider. Raises ConfigError."""
    found, section = list(_references(root, ())), root.child("secrets")
    if not (found or section):
        return root, []
    # Its warnings would be repeated, since the section is decoded again with the rest.
    secrets = Decoder(Report(), environment, paths.home).section(
        Secrets, section or root.holding({}), ("secrets",)
    )
    files = _files(secrets, paths)
    for path, node in found:
        if isinstance(node.value, str):
            # A password may begin with `$`, so this short form counts only if the variable is set.
            text = f"${{{node.value[1:]}}}" if environment.get(node.value[1:]) else node.value
        else:
            ref = Decoder(report, environment, paths.home).section(SecretRef, node, path)
            try:
                text = _text(ref, secrets, files)
            except _Unavailable as reason:
                report.warn(node, path, f"{reason} What needs this secret does not run.")
                text = unavailable(report.name(path), str(reason))
        root = root.with_child(path, node.holding(text))
    return root, list(files.values())


def value_of(reference: Mapping[str, Any], config: Config) -> str | None:
    """That of a secret object which stands outside the config. None if it cannot be had."""
    try:
        ref = msgspec.convert(reference, SecretRef)
        text = _text(ref, config.secrets, _files(config.secrets, config.paths))
    except (msgspec.ValidationError, _Unavailable):
        return None
    return None if unset_variable(value := substitute(text, config.environment, "")) else value


def _files(secrets: Secrets, paths: Paths) -> dict[str, Path]:
    return {
        name: paths.config_file.parent / provider.path
        for name, provider in secrets.providers.items()
        if provider.source == "file" and provider.path and not unset_variable(provider.path)
    }


def variables_of(root: Node) -> Iterator[str]:
    """The variables that secret objects name."""
    for _, node in _references(root, ()):
        if isinstance(value := node.plain(), dict) and value["source"] == "env":
            yield str(value["id"])


def _references(node: Node, path: KeyPath) -> Iterator[tuple[KeyPath, Node]]:
    value = node.value
    if isinstance(value, str):
        if value[:1] == "$" and re.fullmatch(_NAME, value[1:]) and _takes_secret(path[-1:]):
            yield path, node
    elif isinstance(value, dict) and "source" in value and "id" in value and _takes_secret(path):
        yield path, node
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if path or key not in ("bindings", "secrets", "plugins", "env"):
                yield from _references(child, (*path, key))


def _takes_secret(path: KeyPath) -> bool:
    # Few configs get here, and every command imports this module.
    from clawtrio.config.editing.secrets import takes_secret

    return takes_secret(path)


def _text(ref: SecretRef, secrets: Secrets, files: Mapping[str, Path]) -> str:
    """As a config would have it, since the decoder goes on to substitute variables."""
    if ref.source in ("exec", "store"):
        raise _Unavailable(f'clawtrio has no secret source "{ref.source}". Use "env" or "file".')
    default = secrets.defaults.get(ref.source, "default")
    provider = secrets.providers.get(name := ref.provider or default)
    if not provider or provider.source != ref.source:
        if ref.source != "env" or name != default:
            raise _Unavailable(f'secrets.providers has no "{name}" with the source "{ref.source}".')
        provider = SecretProvider(source="env")
    if ref.source == "file":
        if name not in files:
            raise _Unavailable(f"secrets.providers.{name} needs a path, with its variables set.")
        return escaped(_from_file(files[name], provider, ref.id))
    if not re.fullmatch(_NAME, ref.id):
        raise _Unavailable("Its id must be a variable's name, in capitals.")
    if provider.allowlist is not None and ref.id not in provider.allowlist:
        raise _Unavailable(f"Its id is not in secrets.providers.{name}.allowlist.")
    return f"${{{ref.id}}}"


def _from_file(file: Path, provider: SecretProvider, pointer: str) -> str:
    try:
        # Without O_NONBLOCK, opening a pipe would wait for ever.
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
                raise _Unavailable(f"{file} must be a regular file of at most {MAX_FILE_BYTES >> 20} MiB.")
            text = decode_text(stream.read(MAX_FILE_BYTES))
        value = (
            text.rstrip("\r\n")
            if provider.mode == "single-value"
            else jsonio.pointed_at(parse(Source("", text)), pointer)
        )
    except OSError as error:
        raise _Unavailable(f"{file} cannot be read ({error.strerror}).") from None
    except (UnicodeDecodeError, ConfigError):
        raise _Unavailable(
            f'{file} is not JSON in UTF-8. For a bare value, set mode: "singleValue".'
        ) from None
    if not isinstance(value, str) or not value.strip():
        raise _Unavailable(f"{file} has no text at this id.")
    return value
