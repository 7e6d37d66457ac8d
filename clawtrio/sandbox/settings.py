"""Which sessions are sandboxed, in which container, and what it may see. No I/O.

A container serves one home, since it holds that home's attachments and may mount its folder. So an explicit
`scope` of "agent" or "shared" gives people one scratch folder, each through a container of their own.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from clawtrio.config import Config, agent_ids, required, resolve_agent
from clawtrio.config.derived import per_agent
from clawtrio.config.schema.sandbox import Docker, Prune
from clawtrio.errors import UserError
from clawtrio.person import Seat
from clawtrio.session_key import SessionKey

DEFAULT_IMAGE = "clawdbot-sandbox:bookworm-slim"
DEFAULT_WORKDIR = "/workspace"
AGENT_MOUNT = "/agent"
SHARED_MOUNT = "/shared"
HOUSEHOLD_MOUNT = "/household"
# Under `SHARED_MOUNT`.
PERSONA_FOLDER = "persona"

Access = Literal["none", "ro", "rw"]
S = TypeVar("S", Docker, Prune)

_DOCKER = Docker(
    image=DEFAULT_IMAGE,
    container_prefix="clawdbot-sbx-",
    workdir=DEFAULT_WORKDIR,
    read_only_root=True,
    tmpfs=("/tmp", "/var/tmp", "/run"),
    network="none",
    cap_drop=("ALL",),
    pids_limit=512,
)
_PRUNE = Prune(idle_hours=24, max_age_days=7)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """One agent's `sandbox`, with the defaults applied."""

    mode: Literal["off", "non-main", "all"]
    scope: Literal["session", "agent", "shared"]
    # Whether the config asks for one scratch folder for everyone who uses the agent.
    shares_scratch: bool
    workspace_access: Access
    workspace_root: str
    session_tools_visibility: Literal["spawned", "all"]
    docker: Docker
    prune: Prune


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """The description of one container. The sessions that share a container have equal plans."""

    name: str
    scope_key: str
    # None under `shared`.
    agent_id: str | None
    docker: Docker
    workdir: str
    access: Access
    home: str
    # The name under which its skills and attachments are kept. A home's roles share them.
    copies: str
    # The agent's workspace. None where the container must learn nothing of one agent.
    persona: Path | None
    # The seat's own folder. None where the container must learn nothing of it.
    folder: Path | None
    # None where it is not mounted.
    household: Path | None
    # Mounted at `workdir`, unless `folder` is.
    scratch: Path
    shares_scratch: bool
    # The container's name and the scratch folder that this session had before it had a home.
    former: tuple[str, Path] | None
    # The host folders in which some sandbox can plant a link.
    writable: tuple[Path, ...]
    # The workspaces in `folder` that someone else holds.
    foreign: tuple[Path, ...]

    @property
    def mounts(self) -> list[tuple[Path, str, bool]]:
        """Each folder of the host, its path inside, and whether it is read-only. Copies and binds aside."""
        own = self.folder if self.access == "rw" else self.scratch
        wanted = [
            (own, self.workdir, False),
            (self.folder if self.access == "ro" else None, AGENT_MOUNT, True),
            (self.household, HOUSEHOLD_MOUNT, self.access == "ro"),
        ]
        return [(source, target, read_only) for source, target, read_only in wanted if source]

    @property
    def untrusted(self) -> tuple[Path, ...]:
        """The folders in which the gateway follows no link when it copies a file for this container."""
        return (*self.writable, *filter(None, (self.persona, self.folder)))


def settings_of(config: Config, agent_id: str) -> Settings:
    own, common = resolve_agent(config, agent_id).entry.sandbox, config.agents.defaults.sandbox
    scope = own.scope or common.scope
    per_session = common.per_session if own.per_session is None else own.per_session
    if scope is None and per_session is not None:
        scope = "session" if per_session else "shared"
    if scope == "shared":
        own = msgspec.structs.replace(own, docker=Docker(), prune=Prune(), workspace_root=None)
    docker = msgspec.structs.replace(
        _layered(own.docker, common.docker, _DOCKER),
        env={"LANG": "C.UTF-8", "HOME": "/tmp", **(common.docker.env or {}), **(own.docker.env or {})},
        ulimits={**(common.docker.ulimits or {}), **(own.docker.ulimits or {})},
        binds=(*(common.docker.binds or ()), *(own.docker.binds or ())),
    )
    root = own.workspace_root or common.workspace_root or str(config.paths.state_dir / "sandboxes")
    return Settings(
        mode=own.mode or common.mode or "off",
        scope=scope or "agent",
        shares_scratch=scope in ("agent", "shared"),
        workspace_access=own.workspace_access or common.workspace_access or "none",
        workspace_root=root,
        session_tools_visibility=own.session_tools_visibility or common.session_tools_visibility or "spawned",
        docker=docker,
        prune=prune_of(config, None if scope == "shared" else agent_id),
    )


def prune_of(config: Config, agent_id: str | None) -> Prune:
    own = resolve_agent(config, agent_id).entry.sandbox.prune if agent_id else Prune()
    return _layered(own, config.agents.defaults.sandbox.prune, _PRUNE)


def _layered(*layers: S) -> S:
    values = zip(*map(msgspec.structs.astuple, layers), strict=True)
    chosen = (next((value for value in each if value not in (None, "")), None) for each in values)
    return msgspec.structs.replace(layers[0], **dict(zip(layers[0].__struct_fields__, chosen, strict=True)))


def sandboxed_agents(config: Config) -> dict[str, Settings]:
    return {name: settings_of(config, name) for name in agent_ids(config) if _mode(config, name) != "off"}


def _mode(config: Config, agent_id: str) -> str:
    return resolve_agent(config, agent_id).entry.sandbox.mode or config.agents.defaults.sandbox.mode or "off"


def _main_session_key(config: Config, agent_id: str) -> str:
    return SessionKey.of(agent_id, config.session.main_key.strip().lower() or "main").text


def is_sandboxed(config: Config, agent_id: str, session_key: str) -> bool:
    mode = _mode(config, agent_id)
    return mode == "all" or (mode == "non-main" and session_key != _main_session_key(config, agent_id))


def scope_of(config: Config, agent_id: str, session_key: str) -> str:
    """The key of what `scope` puts together, before it is divided among homes."""
    agent, settings = resolve_agent(config, agent_id), settings_of(config, agent_id)
    if settings.scope == "shared":
        # Agents share a container only if they would see the same things in it.
        access = settings.workspace_access
        return "shared" if access == "none" else f"shared:{access}:{agent.workspace}"
    if settings.scope == "agent":
        return f"agent:{agent.id}"
    own_key = SessionKey.parse(session_key).agent_id == agent.id
    return session_key if own_key else SessionKey.of(agent.id, session_key).text


def is_in_scope(scope_key: str, scope: str) -> bool:
    """Whether a container with this `Plan.scope_key` is one of those that `scope_of` was divided into."""
    return scope_key == scope or scope_key.startswith((f"{scope} for ", f"{scope} as "))


def plan_for(config: Config, agent_id: str, session_key: str, seat: Seat) -> Plan | None:
    """None means that the session runs on the host."""
    if not is_sandboxed(config, agent_id, session_key):
        return None
    agent, settings = resolve_agent(config, agent_id), settings_of(config, agent_id)
    access, shared = settings.workspace_access, settings.scope == "shared"
    scope = scope_of(config, agent_id, session_key)
    words = "shared" if shared else re.sub(r"[^a-z0-9._-]+", "-", scope.lower()).strip("-")[:32]

    def name(key: str) -> str:
        return f"{settings.docker.container_prefix}{words}"[:50] + f"-{digest(config.paths.state_dir, key)}"

    # Agents that share a scope may have different holders, and keep another's folder in different places.
    whose = f"{seat.home} with {agent.id}" if shared and access != "none" and seat.store else seat.home
    home_key = scope if seat.holds and not shared else f"{scope} for {whose}"
    # One group's turns have different roles, and a guest's container must lack the household's folder.
    key = f"{home_key} as guest" if access != "none" and not seat.shared else home_key
    # The scratch folder is named as Clawdbot names it, so that its files are found again.
    leaf = scope if scope == "shared" else f"{words}-{hashlib.sha1(scope.encode()).hexdigest()[:8]}"
    scratch, former = Path(required(settings.workspace_root)).absolute() / leaf, None
    if seat.store and not settings.shares_scratch:
        if settings.scope == "session" and SessionKey.parse(scope).peer:
            former = name(scope), scratch
        scratch = seat.store / "sandboxes" / leaf
    return Plan(
        name=name(key),
        scope_key=key,
        agent_id=None if shared else agent.id,
        docker=settings.docker,
        workdir=settings.docker.workdir or DEFAULT_WORKDIR,
        access=access,
        home=seat.home,
        copies=name(home_key),
        persona=None if scope == "shared" else agent.workspace,
        folder=None if access == "none" and settings.shares_scratch else seat.folder,
        household=None if access == "none" else seat.shared,
        scratch=scratch,
        shares_scratch=settings.shares_scratch,
        former=former,
        writable=writable_folders(config),
        foreign=tuple(each for each in seat.foreign_workspaces if each.is_relative_to(seat.folder)),
    )


def digest(*parts: object) -> str:
    """Containers and images are found again by names that hold this, so its encoding must not change."""
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=str, order="sorted")).hexdigest()[:12]


def writable_folders(config: Config) -> tuple[Path, ...]:
    """The workspaces and binds that some sandbox can write. Scratch folders are not among them."""
    found = []
    for agent_id, settings in sandboxed_agents(config).items():
        if settings.workspace_access == "rw":
            found.append(resolve_agent(config, agent_id).workspace_setting)
        for bind in settings.docker.binds or ():
            source, *rest = bind.strip().split(":")
            if source.startswith("/") and "ro" not in ",".join(rest[1:]).split(","):
                found.append(source)
    return tuple(sorted(set(map(_normal, found))))


@per_agent
def writes_workspace(config: Config, agent_id: str) -> bool:
    """Whether some sandbox, this agent's or another's, can write this agent's real workspace."""
    workspace = _normal(resolve_agent(config, agent_id).workspace_setting)
    return any(map(workspace.is_relative_to, writable_folders(config)))


def _normal(path: str) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def warnings(config: Config) -> Iterator[str]:
    containers = set()
    for agent_id, settings in sandboxed_agents(config).items():
        if settings.scope != "shared":
            continue
        own = resolve_agent(config, agent_id).entry.sandbox
        if own.docker != Docker() or own.prune != Prune() or own.workspace_root:
            yield (
                f'Agent {agent_id} has sandbox.scope "shared", so its own docker, prune and workspaceRoot '
                'settings are ignored. Move them to agents.defaults.sandbox, or set scope "agent".'
            )
        try:
            containers.add(scope_of(config, agent_id, ""))
        except UserError:
            continue  # Its turns report it.
    if len(containers) > 1:
        yield (
            f'The agents with sandbox.scope "shared" get {len(containers)} containers, because they differ '
            "in workspace or workspaceAccess and one would otherwise see another's files."
        )
