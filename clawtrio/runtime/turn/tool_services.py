"""The long-lived state behind the tools: containers, background commands, approvals, skills, MCP servers."""

import trio
from msgspec.structs import replace

from clawtrio.alerts import Alerts
from clawtrio.config import Config
from clawtrio.ports import Caller, Workplace
from clawtrio.sandbox import Sandboxes
from clawtrio.sandbox.settings import SHARED_MOUNT
from clawtrio.supervise import supervise
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.shell import Shell
from clawtrio.tools.external import ExternalTools
from clawtrio.tools.host import host_workplace
from clawtrio.tools.memory import is_enabled
from clawtrio.tools.policy import is_workspace_only, policy_for
from clawtrio.tools.skills.for_turns import Skills
from clawtrio.tools.workspace_only import WorkspaceOnly


class ToolServices:
    """Starts and reconfigures what outlives a turn. `app.py` lists the tools that use it."""

    def __init__(self, config: Config, alerts: Alerts) -> None:
        self.sandboxes = Sandboxes(config)
        self.external = ExternalTools(config, alerts)
        self.skills = Skills()
        self.approvals = Approvals(config.paths.state_dir)
        self.shell = Shell(self.approvals, skill_env=self.skills.environment)

    def reconfigure(self, config: Config) -> None:
        self.sandboxes.reconfigure(config)
        self.external.reconfigure(config)

    def workplace(self, config: Config, caller: Caller) -> Workplace:
        """Where the session's tools act: its sandbox, or else the host."""
        place = self.sandboxes.workplace(config, caller.agent_id, caller.session_key, caller.seat)
        if place is None:
            return host_workplace(config, caller)
        if place.workspace_access != "rw" and _has_memory(config, caller, place):
            from clawtrio.tools.memory.sandboxed import with_notes

            place = with_notes(place, caller.seat)
        if is_workspace_only(config, caller.agent_id):
            place = replace(place, executor=WorkspaceOnly(place.executor, place.workdir, SHARED_MOUNT))
        return place

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(supervise, "The sandboxes", self.sandboxes.run)
            nursery.start_soon(supervise, "Background commands", self.shell.run)
            nursery.start_soon(self.external.run)


def _has_memory(config: Config, caller: Caller, place: Workplace) -> bool:
    """The file tools must not be a way to notes that the tool policy withholds."""
    model, access = caller.model, place.workspace_access
    policy = policy_for(
        config, caller.agent_id, caller.session_key, model.provider, model.id, True, access, caller.rights
    )
    return is_enabled(config, caller.agent_id) and policy.verdict("memory_get").allowed
