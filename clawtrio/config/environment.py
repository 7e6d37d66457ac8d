"""The variables that a config sees. They stay out of os.environ, so no child process inherits them."""

import io
import os
from collections.abc import Mapping
from pathlib import Path

from clawtrio.config.tree import Node, Report
from clawtrio.config.variables import substitute, unset_variable
from clawtrio.files import decode_text

MAX_DOTENV_BYTES = 2**20


def with_dotenv(environment: Mapping[str, str], file: Path, report: Report) -> dict[str, str]:
    """Add the file's variables, replacing none that is set."""
    # A virtual environment is often a folder of this name.
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises in a folder that may not be entered)
        return dict(environment)
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_DOTENV_BYTES + 1)
        if len(content) <= MAX_DOTENV_BYTES:
            text = decode_text(content)
            return _beneath(environment, _parse(text, file, report))
        problem = "it is larger than 1 MiB."
    except OSError as error:
        problem = f"it cannot be read ({error.strerror}). Check its permissions."
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text. Save it as UTF-8."
    report.warnings.append(f"{file}: ignored, because {problem}")
    return dict(environment)


def with_env_section(environment: Mapping[str, str], root: Node) -> dict[str, str]:
    """Add `env.vars` and the values directly under `env`. The decoder reports what is wrong in them."""
    section = root.child("env")
    found = {}
    for node in (section.child("vars"), section) if section else ():
        for name, item in node.value.items() if node and isinstance(node.value, dict) else ():
            if type(item.value) in (str, int):
                found[name] = substitute(str(item.value), environment, "env")
    return _beneath(environment, {name: text for name, text in found.items() if not unset_variable(text)})


def _parse(text: str, file: Path, report: Report) -> dict[str, str]:
    from dotenv.parser import parse_stream

    found = {}
    unreadable = []
    for entry in parse_stream(io.StringIO(text, newline=None)):
        if entry.key and entry.value is not None:
            found[entry.key] = entry.value
        elif entry.error or entry.key:
            statement, line = entry.original
            unreadable.append(line + statement.removesuffix(statement.lstrip()).count("\n"))
    report.warnings += [f"{file}:{line}: ignored. Write it as NAME=value." for line in unreadable[:10]]
    return found


def _beneath(environment: Mapping[str, str], additions: Mapping[str, str]) -> dict[str, str]:
    unset = {name: text for name, text in additions.items() if not environment.get(name, "").strip()}
    return {**environment, **unset}
