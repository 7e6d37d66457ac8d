"""Copies the config with its comments and includes, and `.env`, and points their paths at our directory."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyjson5

from clawtrio.config import Config, ConfigError, agent_ids, normalise_agent_id
from clawtrio.config.editing.dotenv import set_variables
from clawtrio.config.editing.edit import Draft
from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.editing.splice import Splicer
from clawtrio.config.environment import with_dotenv
from clawtrio.config.paths import expand_home, resolve_paths
from clawtrio.config.reader import INCLUDE, Reader
from clawtrio.config.tree import Report, Source, format_path
from clawtrio.errors import UserError
from clawtrio.files import decode_text, write_atomic
from clawtrio.importing.move import Move
from clawtrio.importing.source import section

_RENAMED_VARIABLES = ("GATEWAY_TOKEN", "GATEWAY_PASSWORD", "GATEWAY_PORT")
_PATH = re.compile(r"(~?/[^:\n\0]{0,1000})(:[^\n]*)?")


class Settings:
    """The staged config. `original` is as OpenClaw had it, and `draft` as we will."""

    def __init__(self, move: Move, environ: Mapping[str, str]) -> None:
        self._move = move
        ours = ("CLAWDBOT_CONFIG_PATH", "CLAWDBOT_OAUTH_DIR")
        self._environ = {name: value for name, value in environ.items() if name not in ours}
        self._environ["CLAWDBOT_STATE_DIR"] = str(move.stage.folder)
        self._applied: list[str] = []
        self._paths = resolve_paths(self._environ)
        self._sources = self._copy_files()
        self._copy_variables()
        self.draft = Draft(self._environ)
        self._bring_secrets()
        self.original = self.check()

    def set(self, path: KeyPath, value: Any, reason: str) -> None:
        self.draft.set(path, value)
        self._move.report.settings.append(f"{format_path(path)} = {pyjson5.encode(value)}: {reason}")

    def applied(self, path: KeyPath) -> None:
        """Remove a key that we lack, once the import has had its effect in another way."""
        self.draft.unset(path)
        self._applied.append(f" {format_path(path)}: ")

    def agent_path(self, agent_id: str) -> KeyPath:
        """The path of an agent's entry. One that only a binding names is given one."""
        if not self.original.agents.list and not self.draft.get(("agents", "list")):
            self.draft.set(("agents", "list"), [{"id": each} for each in agent_ids(self.original)])
        listed = [normalise_agent_id(each.id) for each in self.original.agents.list]
        return "agents", "list", (listed or list(agent_ids(self.original))).index(agent_id)

    def move_paths(self) -> None:
        """Keys, sessions and jobs go to our usual places, wherever OpenClaw had them."""
        self.draft.unset(("session", "store"))
        self.draft.unset(("cron", "store"))
        for index in range(len(self.original.agents.list)):
            self.draft.unset(("agents", "list", index, "agentDir"))
        self.draft.become(_mapped(self.draft.values, (), self._moved))

    def check(self) -> Config:
        return self._checked(self.draft.check)

    def save(self) -> Config:
        return self._checked(self.draft.save)

    def warnings(self) -> list[str]:
        left = (each for each in self.original.warnings if not any(key in each for key in self._applied))
        return list(map(self._as_in_source, left))

    def _moved(self, path: KeyPath, value: Any) -> Any:
        in_container = "docker" in path and not {"binds", "seccompProfile"} & set(path)
        if not isinstance(value, str) or in_container or path[-1] == "workspace":
            return value
        # A Docker bind goes on after its path.
        found = _PATH.fullmatch(value)
        return self._move.bring(found[1]) + (found[2] or "") if found else value

    def _copy_files(self) -> dict[Path, Path]:
        """Returns the source of each copy."""
        main, reader = self._move.source.config_file, Reader(Report())
        reader.read(main)
        copies = {}
        for number, file in enumerate(dict.fromkeys(Path(os.path.normpath(each)) for each in reader.files)):
            is_below = file.is_relative_to(main.parent) and file.name != self._paths.config_file.name
            name = file.relative_to(main.parent) if is_below else Path("includes", f"{number}-{file.name}")
            copies[file] = self._paths.state_dir / name if number else self._paths.config_file
        for file, text in reader.texts.items():
            source, copy = Source(str(file), text), copies[Path(os.path.normpath(file))]
            splicer = Splicer(source)
            for span in (each for each in source.spans if INCLUDE in each.path[-2:]):
                if isinstance(name := pyjson5.decode(text[span.start : span.end]), str):
                    included = copies.get(Path(os.path.normpath(file.parent / name)))
                    if included and (new := os.path.relpath(included, copy.parent)) != os.path.normpath(name):
                        splicer.replace(span, new)
            write_atomic(copy, splicer.result().encode(errors="replace"))
        return {copy: file for file, copy in copies.items()}

    def _copy_variables(self) -> None:
        source, copy = self._move.source, self._paths.state_dir / ".env"
        own, report = source.folder / ".env", Report()
        if own.is_file():
            write_atomic(copy, content := own.read_bytes())
            self._sources[copy] = own
            try:
                decode_text(content)
            except UnicodeDecodeError:
                raise UserError(f"{own} is not UTF-8 text. Save it as UTF-8, and try again.") from None
        # OpenClaw's service reads these two as well.
        others = [source.folder / "gateway.systemd.env"]
        if source.folder == (source.home / ".openclaw").resolve():
            others.append(source.home / ".config/openclaw/gateway.env")
        variables = copied = with_dotenv({}, copy, report)
        for file in others:
            variables = with_dotenv(variables, file, report)
        renamed = {f"CLAWDBOT_{name}": variables.get(f"OPENCLAW_{name}") for name in _RENAMED_VARIABLES}
        wanted = variables | {name: value for name, value in renamed.items() if value}
        wanted = {name: self._moved((name,), value) for name, value in wanted.items()}
        set_variables(self._paths, {name: text for name, text in wanted.items() if text != copied.get(name)})
        self._move.report.count("variables", len(variables))

    def _bring_secrets(self) -> None:
        """A value in OpenClaw's secret store goes into `.env`, under a name that no provider reads."""

        def replaced(path: KeyPath, value: Any) -> Any:
            if not (isinstance(value, dict) and value.get("source") == "store" and "id" in value):
                return value
            name = "STORED_" + re.sub(r"[^A-Z0-9]", "_", str(value["id"]).upper())
            set_variables(self._paths, {name: stored_secret(self._move, str(value["id"]))})
            return f"${{{name}}}"

        self.draft.become(_mapped(self.draft.values, (), replaced))
        # A secret's file is read as the config loads, so it has to be found from here.
        for name, provider in section(self.draft.get(("secrets", "providers"))).items():
            if isinstance(path := section(provider).get("path"), str) and "${" not in path:
                source = self._move.source
                found = source.locate(str(source.config_file.parent / expand_home(path, source.home)))
                if found.relative or not path.startswith(("/", "~")):
                    self.draft.set(("secrets", "providers", name, "path"), str(found.file))

    def _checked(self, load: Callable[[], Config]) -> Config:
        try:
            return load()
        except ConfigError as error:
            problems = "".join(f"\n  {self._as_in_source(each)}" for each in error.problems)
        raise UserError(
            f"Nothing was imported, since clawtrio cannot follow this config:{problems}\nChange that in "
            "OpenClaw's config, or in a copy beside it that OPENCLAW_CONFIG_PATH names, and try again."
        )

    def _as_in_source(self, message: str) -> str:
        for copy, file in self._sources.items():
            message = message.replace(str(copy), str(file))
        return message


def stored_secret(move: Move, name: str) -> str | None:
    rest = "WHERE scope_kind = 'team' AND deleted_at_ms IS NULL AND name = ?"
    return next((row[0] for row in move.shared.rows("secret_store_entries", "value", rest, name)), None)


def _mapped(value: Any, path: KeyPath, change: Callable[[KeyPath, Any], Any]) -> Any:
    if isinstance(value, dict):
        value = {key: _mapped(item, (*path, key), change) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_mapped(item, (*path, index), change) for index, item in enumerate(value)]
    return change(path, value) if path else value
