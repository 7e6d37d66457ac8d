"""Deletes a person's files. It blocks, and follows no link: a link is deleted, and what it names is not."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from clawtrio.agent.said import sent_to_client
from clawtrio.config import Agent, Config, agent_ids, resolve_agent
from clawtrio.config.agents import PERSONA_FILES
from clawtrio.conversation import ChatFile, ToolResultMessage, UserMessage
from clawtrio.errors import UserError
from clawtrio.files import sync_directory
from clawtrio.media.session_files import SENT, list_name, read_list, session_prefix
from clawtrio.people.folders import holder_attachments, store_of
from clawtrio.people.holders import PERSONAL_FILES
from clawtrio.people.household import Household
from clawtrio.people.seats import seat_for
from clawtrio.sandbox.settings import plan_for
from clawtrio.session_key import SessionKey
from clawtrio.sessions.transcript_file import read_backwards

MAX_NAMED = 20


def stored_agents(config: Config) -> dict[str, Agent]:
    """Also those that were deleted from the config, since their files stay."""
    folders = (config.paths.state_dir / "agents").glob("*/")
    agents = (resolve_agent(config, name) for name in (*agent_ids(config), *(each.name for each in folders)))
    return {agent.id: agent for agent in agents}


def places_of(config: Config, homes: Collection[str], held: Collection[str]) -> Iterator[Path]:
    """The files and folders of someone with these homes, who holds those agents. They need not exist."""
    state = config.paths.state_dir
    for agent_id in stored_agents(config):
        yield from (store_of(config, agent_id, home) for home in homes)
    for agent_id in held:
        yield from (holder_attachments(config, agent_id), state / "media" / agent_id / SENT)
        yield from (state / "media" / agent_id / "browser", state / "agents" / agent_id / "memory-index")
        yield from (state / "browser" / "agents" / name for name in (agent_id, f"{agent_id}.sandboxed"))
        if workspace := _own_workspace(config, agent_id, held):
            yield from (workspace / name for name in PERSONAL_FILES)


def scratch_folders(household: Household, home: str, keys: Iterable[str]) -> tuple[set[Path], set[Path]]:
    """Of these sessions' sandboxes: the folders that are this home's alone, and those that are shared."""
    own: set[Path] = set()
    shared: set[Path] = set()
    for key in map(SessionKey.parse, keys):
        # An agent whose folders cannot be used has started no sandbox.
        with suppress(UserError):
            seat = seat_for(household, key.agent_id, "member", home, home)
            if plan := plan_for(household.config, key.agent_id, key.text, seat):
                (shared if plan.shares_scratch else own).add(plan.scratch)
                own.update(plan.former[1:] if plan.former else ())
    return own, shared


def older_attachments(config: Config, names: Collection[str]) -> list[Path]:
    """The files of these names in the folders that had everyone's attachments before people had their own."""
    paths = (path for folder in _common_inbound(config) for path in folder.glob("*"))
    # A document's text, and a picture's copy and description, have the file's name and a suffix.
    derived = tuple(f"{name}." for name in names)
    return [path for path in paths if path.name in names or path.name.startswith(derived)]


def pictures_of(config: Config, session_keys: Collection[str]) -> list[Path]:
    """The pictures and other files that the API, tools and replies gave these sessions."""
    prefixes, state = tuple(map(session_prefix, session_keys)), config.paths.state_dir
    patterns = (
        f"{store}/{each}/*" for store in ("media/*", "agents/*/homes/*") for each in ("inbound", SENT)
    )
    stored = (path for pattern in patterns for path in state.glob(pattern))
    # The name of an upload that was never sent begins with a dot.
    return [path for path in stored if path.name.removeprefix(".").startswith(prefixes)]


def files_of_conversation(config: Config, session_key: str, transcript: Path) -> list[Path]:
    """What API clients and the agent gave each other in one conversation of a session, and its copies."""
    stored = {path.name: path for path in pictures_of(config, [session_key])}
    named: list[ChatFile] = []
    lists = []
    for message in read_backwards(transcript, sys.maxsize) if stored else ():
        if isinstance(message, UserMessage):
            named += message.files
        elif isinstance(message, ToolResultMessage):
            named += sent.files if (sent := sent_to_client(message)) else ()
        elif path := stored.get(list_name(session_key, message.timestamp)):
            named += read_list(path) or ()
            lists.append(path)
    ids = tuple(file.id for file in named if file.id)
    # The lists go last: after a crash, they are what leads to the rest.
    return [*(path for name, path in stored.items() if name.startswith(ids)), *lists]


def _common_inbound(config: Config) -> list[Path]:
    """Each holder's, and Clawdbot's one for all agents."""
    holders = (holder_attachments(config, agent_id) for agent_id in stored_agents(config))
    return [*holders, config.paths.state_dir / "media" / "inbound"]


def sent_copies(config: Config, still_to_send: Collection[str], older_than: float) -> list[Path]:
    """The copies that were made of files to send them. Nothing records for whom, so all of them go."""
    copies = config.paths.state_dir.glob("media/*/outbound/*")
    return [path for path in copies if str(path) not in still_to_send and path.lstat().st_mtime < older_than]


def delete(paths: Iterable[Path]) -> list[str]:
    """Returns those that existed. Raises UserError, after deleting all that it can."""
    deleted, failures = [], []
    for path in filter(os.path.lexists, paths):
        try:
            if path.is_dir() and not path.is_symlink():
                _make_writable(path)
                shutil.rmtree(path)
            else:
                path.unlink()
            sync_directory(path.parent)
            deleted.append(str(path))
        except OSError as error:
            failures.append(f"{path} ({error.strerror})")
    if failures:
        raise UserError(f"Cannot delete {_some(failures)}. Delete it by hand, then run this again.")
    return deleted


def left_behind(config: Config, held: Collection[str]) -> Iterator[str]:
    """Sentences on the files that may hold something of the person, and stay."""
    for agent_id in held:
        if not (workspace := _own_workspace(config, agent_id, held)):
            yield f"The workspace of {agent_id}: that agent was deleted, or shares it with another."
        elif names := sorted({path.name for path in workspace.glob("*")} - {*PERSONA_FILES, "skills"}):
            yield f"In {workspace}, which the next holder of {agent_id} gets: {_some(names)}."
    if held:
        yield "The persona files and skills of the agents that they held."
    if folders := [str(folder) for folder in _common_inbound(config) if any(folder.glob("*"))]:
        yield f"More files that they sent before an upgrade may be in: {_some(folders)}."
    state = config.paths.state_dir
    patterns = ("*.damaged-*", "*/*.damaged-*", "agents/*/sessions/*.damaged-*")
    if damaged := [str(path) for pattern in patterns for path in state.glob(pattern)]:
        yield f"Copies of damaged files: {_some(damaged)}."
    if copies := [str(path) for path in state.parent.glob(f"{state.name}.*")]:
        yield f"Copies of the state: {_some(copies)}."


def _own_workspace(config: Config, agent_id: str, held: Collection[str]) -> Path | None:
    workspaces = {
        each: Path(resolve_agent(config, each).workspace_setting).resolve() for each in agent_ids(config)
    }
    others = {workspace for each, workspace in workspaces.items() if each not in held}
    return None if workspaces.get(agent_id) in others else workspaces.get(agent_id)


def _make_writable(folder: Path) -> None:
    """A command can leave a read-only folder, whose files cannot be deleted."""
    folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(0o700)


def _some(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} more" if names[MAX_NAMED:] else "")
