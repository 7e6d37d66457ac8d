"""The channels, model APIs and tool sources that exist, each as a name and an import string.

This module sits below `config` and imports none of them, so a part costs nothing until it is used.
"""

from importlib import import_module
from typing import Any

CHANNELS: dict[str, str] = {}

MODEL_APIS: dict[str, str] = {}

TOOL_SOURCES: dict[str, str] = {}


def load(import_string: str) -> Any:
    """The object that `package.module:name` names."""
    module, _, name = import_string.partition(":")
    return getattr(import_module(module), name)
