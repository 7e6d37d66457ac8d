"""What belongs in a backup."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from clawtrio import __version__
from clawtrio.backup.manifest import (
    ASIDE,
    FORMAT,
    STAGING,
    Manifest,
    Role,
    Root,
    contains,
    outermost_container,
)
from clawtrio.clock import iso, now_ms
from clawtrio.config import Agent, Config, agent_ids, resolve_agent
from clawtrio.config.channel_type import AccountFiles, channel_types
from clawtrio.journal.schema import journal_path
from clawtrio.sandbox.settings import sandboxed_agents

# In the state directory: what is downloaded or worked out again, or belongs to a running process.
_REPLACEABLE = re.compile(
    r"models|sandbox|clawtrio\.(lock|port)|config\.lock|backup-failure\.json|backups\.(json|lock)"
    r"|(agents/[^/]+/(homes/[^/]+/)?)?memory-index"
    r"|(browser/.*|agents/[^/]+/homes/[^/]+/browser(\.sandboxed)?(/.*)?)"
    r"/([^/]*Cache[^/]*|[^/]*_cache|Crashpad|BrowserMetrics[^/]*|Singleton[^/]*|DevToolsActivePort)"
)
_UNFINISHED = re.compile(r"\..*\.[0-9a-f]{8}\.tmp", re.DOTALL)


def describe(config: Config) -> tuple[Manifest, list[str]]:
    """The manifest, and a warning for each place that has to be left out."""
    paths, warnings = config.paths, []
    own: list[tuple[Role, Path]] = [
        ("state", paths.state_dir),
        ("config", paths.config_file),
        ("credentials", paths.credentials_dir),
    ]
    roots = [Root(role, _plain(path), path.is_dir()) for role, path in own if path.exists()]
    taken = {root.path for root in roots}
    for path in sorted(set(map(_plain, named_places(config)))):
        if not os.path.lexists(path) or outermost_container(taken, path):
            continue
        if any(contains(os.path.realpath(path), each.resolve()) for each in (paths.home, paths.state_dir)):
            warnings.append(f"{path} holds the home or the state directory. Back it up by other means.")
        else:
            role: Role = "workspace" if path == _default_workspace(config) else "other"
            roots.append(Root(role, path, Path(path).is_dir()))
            taken.add(path)
    settings = (*_config_files(config), paths.state_dir / "exec-approvals.json")
    indexes = (agent.sessions_file_setting for agent in _agents(config))
    header = (FORMAT, __version__, iso(now_ms()), _plain(paths.home))
    return Manifest(*header, tuple(roots), _each_once(settings), _each_once(indexes)), warnings


def named_places(config: Config) -> Iterator[str | Path]:
    """Whatever the config can move out of the state directory."""
    yield from _config_files(config)
    yield from config.skills.load.extra_dirs
    yield from filter(None, [config.canvas_host.root])
    for agent in _agents(config):
        yield from (agent.workspace_setting, agent.agent_dir_setting, agent.sessions_file_setting)
    yield from (_jobs_file(config), _jobs_file(config).parent / "runs")
    yield from (settings.workspace_root for settings in sandboxed_agents(config).values())
    for files in _account_files(config):
        yield from (*files.folders, *files.secrets)


def queue_files(config: Config) -> list[Path]:
    """The files that hold queued work, in the order in which work moves through them.

    Copied in this order, work that moves meanwhile is in at least one of the copies.
    """
    stores = [path for files in _account_files(config) for path in files.before_journal]
    return [
        Path(_plain(path)) for path in (*stores, _jobs_file(config), journal_path(config.paths.state_dir))
    ]


def is_left_out(root: Root, relative: str) -> bool:
    name = relative.rpartition("/")[2]
    if (
        name.startswith((STAGING, ASIDE))
        or _UNFINISHED.fullmatch(name)
        or any(name in channel.not_backed_up() for channel in channel_types())
    ):
        return True
    return root.role == "state" and bool(_REPLACEABLE.fullmatch(relative))


def _account_files(config: Config) -> list[AccountFiles]:
    return [
        channel.files(account_id, account)
        for channel in channel_types()
        for account_id, account in channel.accounts(config).items()
    ]


def _default_workspace(config: Config) -> str | None:
    default = _agents(config)[0]
    is_named = default.entry.workspace or config.agents.defaults.workspace
    return None if is_named else _plain(config.default_workspace)


def _agents(config: Config) -> list[Agent]:
    return [resolve_agent(config, agent_id) for agent_id in agent_ids(config)]


def _config_files(config: Config) -> list[Path]:
    """Not the `.env` of the folder that the command happens to run in."""
    return [file for file in config.files if file.name != ".env"]


def _jobs_file(config: Config) -> Path:
    return config.paths.state_dir / (config.cron.store or "cron/jobs.json")


def _each_once(paths: Iterable[str | Path]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_plain, paths)))


def _plain(path: str | Path) -> str:
    return os.path.normpath(Path(path).absolute())
