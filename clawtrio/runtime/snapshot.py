"""The config in use, and all that is derived from it."""

from pathlib import Path

import trio

from clawtrio.access import Mentions
from clawtrio.agent.workspace import WorkspaceFiles, seed_workspace
from clawtrio.alerts import Alerts
from clawtrio.budget.caps import every_cap
from clawtrio.budget.rules import check_budget
from clawtrio.config import Agent, Config, accounts, agent_ids, no_such_agent, resolve_agent
from clawtrio.config.channel_type import channel_type
from clawtrio.config.schema.channels import Account
from clawtrio.errors import UserError
from clawtrio.messages import Address
from clawtrio.net.http import HttpClient
from clawtrio.people.household import Household
from clawtrio.people.roster import Roster
from clawtrio.person import Seat
from clawtrio.providers import LocalModels, Models
from clawtrio.recent import Recent
from clawtrio.registry import CHANNELS
from clawtrio.routing import build_router
from clawtrio.sandbox.settings import writes_workspace

MAX_CACHED_FOLDERS = 64
_UNCONFIGURED_ACCOUNT = Account()


class Snapshot:
    """One version of the config, with its router, agents, accounts and models. A reload makes a new one."""

    def __init__(
        self, config: Config, http: HttpClient, local: LocalModels | None = None, alerts: Alerts | None = None
    ) -> None:
        self.config = config
        # The same list outlives every reload.
        self.alerts = alerts or Alerts()
        self._http = http
        self._local = local
        self.router = build_router(config)
        self.roster = Roster(config, self.router)
        self.models = Models(config, http, local, self.alerts)
        self.agents = {agent_id: resolve_agent(config, agent_id) for agent_id in agent_ids(config)}
        self.accounts: dict[tuple[str, str], Account] = {
            (channel, account_id): account
            for channel in CHANNELS
            for account_id, account in accounts(config, channel).items()
        }
        caps = {agent.id: every_cap(config, agent) for agent in self.agents.values()}
        self.uncapped = {agent_id for agent_id in caps if not caps[agent_id]}
        self.capped_per_sender = {
            agent_id for agent_id in caps if any(cap.per_sender for cap in caps[agent_id])
        }
        self._mentions: dict[str, Mentions] = {}
        self._seeded: set[str] = set()
        self._seeding = trio.Lock()
        self._workspace_files: Recent[tuple[str, Path, Path | None], WorkspaceFiles] = Recent(
            MAX_CACHED_FOLDERS
        )

    async def successor(self, config: Config) -> "Snapshot":
        """The snapshot of a changed config. Raises UserError where that cannot be used."""
        snapshot = await self.check_successor(config)
        await trio.to_thread.run_sync(snapshot.roster.record_owner)
        return snapshot

    async def check_successor(self, config: Config) -> "Snapshot":
        """As `successor`, for a config that is not saved yet: no owner is recorded from it."""
        snapshot = await trio.to_thread.run_sync(Snapshot, config, self._http, self._local, self.alerts)
        await snapshot.check_budgets()
        return snapshot

    async def check_budgets(self) -> None:
        for agent in self.agents.values():
            await check_budget(self.config, agent, self.models, self.address)

    @property
    def household(self) -> Household:
        """As of the roster's last refresh, which happens when a message, a turn or a tool call starts."""
        return self.roster.household

    def agent(self, agent_id: str) -> Agent:
        if agent_id not in self.agents:
            raise no_such_agent(agent_id, self.agents)
        return self.agents[agent_id]

    def account(self, address: Address) -> Account:
        return self.accounts.get((address.channel, address.account_id), _UNCONFIGURED_ACCOUNT)

    def address(
        self, channel: str | None, to: str, account_id: str | None = None, thread_id: str | None = None
    ) -> Address:
        """A chat as a person or a model names it. What is left out must have only one candidate."""
        known = ", ".join(map("/".join, self.accounts)) or "none"
        prefix = to.strip().lower().partition(":")[0]
        channel = channel.strip().lower() if channel else prefix if prefix in CHANNELS else None
        fitting = [key for key in self.accounts if channel in (None, key[0]) and account_id in (None, key[1])]
        if len({key[0] for key in fitting}) == 1 and (fitting[0][0], "default") in fitting:
            fitting = [(fitting[0][0], "default")]
        if len(fitting) != 1:
            problem = (
                "Name the channel and account" if fitting else f"There is no such {channel or 'chat'} account"
            )
            raise UserError(f"{problem} to send with. The accounts are: {known}.")
        address = channel_type(fitting[0][0]).parse_target(to, fitting[0][1], thread_id)
        if not address.chat_id:
            raise UserError("The target is empty. Give the chat's id.")
        return address

    def mentions(self, agent_id: str) -> Mentions:
        if agent_id not in self._mentions:
            self._mentions[agent_id] = Mentions(self.config, agent_id)
        return self._mentions[agent_id]

    async def keep_for_owner(self, agent_id: str) -> None:
        if self.roster.is_unclaimed(agent_id):
            await trio.to_thread.run_sync(self.roster.keep_for_owner, agent_id)

    async def seed_workspace(self, agent_id: str) -> None:
        if agent_id in self._seeded:
            return
        workspace = self.agent(agent_id).workspace
        async with self._seeding:
            if self.config.agents.defaults.skip_bootstrap:
                await trio.Path(workspace).mkdir(mode=0o700, parents=True, exist_ok=True)
            else:
                await trio.to_thread.run_sync(seed_workspace, workspace)
        self._seeded.add(agent_id)

    def workspace_files(self, agent_id: str, seat: Seat) -> WorkspaceFiles:
        """The agent's persona files, and the personal ones of the seat's own folder."""
        # Guests may read a group, so the household's facts stay out of its prompt whoever speaks.
        shared = None if seat.is_group else seat.shared
        key = (agent_id, seat.folder, shared)
        confined = writes_workspace(self.config, agent_id) or seat.holder_role != "owner"
        files = self._workspace_files.get(key)
        if not files or files.confined != confined:
            max_chars = self.config.agents.defaults.bootstrap_max_chars
            files = WorkspaceFiles(
                self.agent(agent_id).workspace,
                max_chars,
                folder=seat.folder,
                shared=shared,
                confined=confined,
            )
        self._workspace_files[key] = files
        return files


class Snapshots:
    """Holds the snapshot in use. A reload replaces it, and a running turn keeps the one it began with."""

    def __init__(self, first: Snapshot) -> None:
        self.current = first
