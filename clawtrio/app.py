"""All wiring: the root nursery, and what runs in it."""

import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import trio

from clawtrio import __version__
from clawtrio.automation.service import Automation
from clawtrio.config import Config
from clawtrio.gateway.auth.sign_in_codes import print_first_link
from clawtrio.gateway.listener import Listening, listen
from clawtrio.gateway.state import Gateway
from clawtrio.journal.database import Journal
from clawtrio.journal.records import Outcome, Work
from clawtrio.journal.schema import journal_path
from clawtrio.net.http import HttpClient
from clawtrio.providers import local_models
from clawtrio.providers.notices import announce
from clawtrio.runtime.budget import check_prices
from clawtrio.runtime.inbound.accounts import Accounts
from clawtrio.runtime.queue.housekeeping import run_housekeeping
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.reload import Reloader
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn import dispatch
from clawtrio.runtime.turn.tools.delegation import Delegation
from clawtrio.runtime.turn.tools.message import Messenger
from clawtrio.runtime.turn.tools.sessions import Directory
from clawtrio.runtime.turn.tools.tts import tts_tool
from clawtrio.setup.notify import ServiceManager
from clawtrio.supervise import supervise

log = logging.getLogger(__name__)


@asynccontextmanager
async def running_core(config: Config) -> AsyncIterator[tuple[Hub, trio.Nursery]]:
    """The journal and the agents, with no channel. The caller owns the state directory."""
    async with (
        Journal(journal_path(config.paths.state_dir)) as journal,
        HttpClient() as http,
        local_models() as local,
    ):
        hub = Hub(Snapshot(config, http, local), journal, http)
        directory = Directory(hub)
        hub.tool_services.add(
            [*directory.tools, *Delegation(hub, directory).tools, *Messenger(hub).tools, tts_tool(hub)]
        )
        await check_prices(hub.snapshot)
        await hub.mirror.import_newer(hub.snapshot.agents)
        async with trio.open_nursery() as outlasting:
            # Outside the others, so that its last write holds what they stored as they ended.
            outlasting.start_soon(hub.mirror.run)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(hub.tool_services.run)
                nursery.start_soon(hub.slow_turns.run)
                nursery.start_soon(hub.lanes.run, partial(dispatch.step, hub))
                yield hub, nursery
                nursery.cancel_scope.cancel()
            outlasting.cancel_scope.cancel()


async def serve(config: Config, chosen: Listening | None = None) -> None:
    """Run the gateway until SIGTERM or Ctrl-C."""
    manager = ServiceManager()
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with running_core(config) as (hub, nursery):
            gateway = Gateway(hub)
            automation = Automation(hub, nursery)
            automation.listeners.append(gateway.broadcast)
            accounts = Accounts(hub, nursery)
            has_channels = config.environment.get("CLAWDBOT_SKIP_CHANNELS") != "1"
            reloader = Reloader(hub, automation.reconfigure, *([accounts.reconcile] if has_channels else []))
            for part in (automation, accounts, reloader):
                gateway.provide(part)
            await nursery.start(listen, gateway, chosen or Listening())
            print_first_link(gateway)
            snapshot = hub.snapshot
            log.info(
                "clawtrio %s is ready on %s. Agents: %s. Accounts: %s",
                __version__,
                config.paths.state_dir,
                ", ".join(snapshot.agents),
                ", ".join(map("/".join, snapshot.accounts)) or "none",
            )
            nursery.start_soon(announce, snapshot.models, snapshot.agents)
            await hub.recover()
            if has_channels:
                await accounts.reconcile()
            nursery.start_soon(supervise, "Housekeeping", partial(run_housekeeping, hub))
            nursery.start_soon(supervise, "Reloading", reloader.run)
            nursery.start_soon(manager.run, hub, accounts, reloader)
            while await anext(signals) == signal.SIGHUP:
                reloader.request()
            log.info("Stopping. Whatever is unanswered stays in the journal")


async def answer_once(config: Config, work: Work) -> Outcome:
    """Run one turn in this process, for when no gateway is running."""
    async with running_core(config) as (hub, _):
        await hub.submit(work)
        try:
            outcome = await hub.outcome(work.id)
        finally:
            # After Ctrl-C, the next gateway must not carry on with what the user gave up.
            await hub.stop(work.session_key, only=work.id)
    return outcome
