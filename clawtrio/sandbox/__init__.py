"""Runs a session's tools in a Docker container. Without a sandboxed agent, only `settings` is loaded."""

import logging
from typing import TYPE_CHECKING

import trio

from clawtrio.config import Config
from clawtrio.person import Seat
from clawtrio.ports import Workplace
from clawtrio.sandbox.settings import (
    AGENT_MOUNT,
    HOUSEHOLD_MOUNT,
    PERSONA_FOLDER,
    SHARED_MOUNT,
    Plan,
    plan_for,
    sandboxed_agents,
    warnings,
)

if TYPE_CHECKING:
    from clawtrio.sandbox.pool import Pool

__all__ = ["Sandboxes"]

log = logging.getLogger(__name__)


class Sandboxes:
    """Gives each sandboxed session its workplace. The pool of containers is created on first use."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._pool: Pool | None = None
        self._needed = trio.Event()

    def workplace(self, config: Config, agent_id: str, session_key: str, seat: Seat) -> Workplace | None:
        """None means the host. Its executor works while `run` does."""
        plan = plan_for(config, agent_id, session_key, seat)
        if plan is None:
            return None
        from clawtrio.sandbox.executor import ContainerExecutor

        known = self._config

        def current_plan() -> Plan:
            # A turn that outlives a reload must not bring the old container back.
            return (
                plan if self._config is known else plan_for(self._config, agent_id, session_key, seat) or plan
            )

        # A scratch folder that a sandbox could swap for a link is never mounted, and must not be searched.
        has_scratch = plan.access != "rw" and not any(map(plan.scratch.is_relative_to, plan.writable))
        return Workplace(
            executor=ContainerExecutor(self._get_pool(), current_plan),
            workdir=plan.workdir,
            sandboxed=True,
            workspace_access=plan.access,
            scratch=plan.scratch if has_scratch else None,
            household=HOUSEHOLD_MOUNT,
            note=_note(plan),
        )

    def reconfigure(self, config: Config) -> None:
        self._config = config
        for warning in warnings(config):
            log.warning("%s", warning)
        if sandboxed_agents(config) or self._pool:
            self._get_pool().reconfigure(config)

    async def run(self) -> None:
        """Own the containers until cancelled; they stop when this ends."""
        self.reconfigure(self._config)
        await self._needed.wait()
        await self._get_pool().run()

    def _get_pool(self) -> "Pool":
        if self._pool is None:
            from clawtrio.sandbox.pool import Pool

            self._pool = Pool(self._config)
            self._needed.set()
        return self._pool


def _note(plan: Plan) -> str:
    folder = {
        "none": f"{plan.workdir} is a scratch folder, not your real workspace.",
        "ro": f"{plan.workdir} is a scratch folder; your real workspace is read-only at {AGENT_MOUNT}.",
        "rw": f"{plan.workdir} is your real workspace.",
    }[plan.access]
    if plan.shares_scratch and plan.access != "rw":
        folder += " Other people's chats use the same scratch folder."
    if plan.access == "rw" and plan.persona != plan.folder:
        folder += f" AGENTS.md and the other persona files are in {SHARED_MOUNT}/{PERSONA_FOLDER}."
    if plan.household:
        folder += f" What is for the whole household is in {HOUSEHOLD_MOUNT}."
    network = " There is no network." if plan.docker.network == "none" else ""
    return (
        f"Your tools run in a container, apart from the host. {folder} "
        f"Skills and attachments are read-only under {SHARED_MOUNT}.{network}"
    )
