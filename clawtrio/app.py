"""All wiring: builds each part, hands it the others that it uses, and starts its tasks."""

import gc
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from clawtrio import __version__
from clawtrio.alerting.service import Alerting
from clawtrio.automation.service import Automation, jobs_file
from clawtrio.backup.schedule import BackupSchedule
from clawtrio.config import Config, load_config
from clawtrio.errors import UserError, first_cause
from clawtrio.gateway.listener import ListenOptions, listen
from clawtrio.gateway.parts import Gateway
from clawtrio.heap import drop_leftovers, give_back_memory, share_one_heap
from clawtrio.journal.database import Journal, StorageError
from clawtrio.journal.records import Outcome, Work
from clawtrio.journal.schema import journal_path
from clawtrio.journal.transcript_log import TranscriptLog
from clawtrio.net.http import HttpClient
from clawtrio.net.network import use_network
from clawtrio.people.overview import owner_remark
from clawtrio.providers import local_models
from clawtrio.providers.notices import announce
from clawtrio.recall.tools import Memory
from clawtrio.runtime.inbound.accounts import Accounts
from clawtrio.runtime.inbound.welcome import welcome_newcomers
from clawtrio.runtime.queue.events import Events
from clawtrio.runtime.queue.housekeeping import give_back_after_turns, run_housekeeping
from clawtrio.runtime.queue.lanes import Lane, Lanes
from clawtrio.runtime.queue.outages import Outages
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.queue.session_mirror import SessionMirror
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.reload import Reloader
from clawtrio.runtime.snapshot import Snapshot, Snapshots
from clawtrio.runtime.turn.attachments import Downloader
from clawtrio.runtime.turn.dispatch import Dispatcher
from clawtrio.runtime.turn.prepare import Preparer, ToolCatalog
from clawtrio.runtime.turn.progress import SLOW_TURN_SECONDS
from clawtrio.runtime.turn.run import TurnParts
from clawtrio.runtime.turn.shared_timer import SharedTimer
from clawtrio.runtime.turn.small_profile import ProfileTurn, TurnFacts
from clawtrio.runtime.turn.tool_context import ToolContexts
from clawtrio.runtime.turn.tool_services import ToolServices
from clawtrio.runtime.turn.tools.delegation import Delegation
from clawtrio.runtime.turn.tools.message import Messenger
from clawtrio.runtime.turn.tools.sessions import Directory
from clawtrio.runtime.turn.tools.tts import tts_tool
from clawtrio.runtime.upgrade import upgrade_to_household
from clawtrio.sessions.transcript import Transcripts
from clawtrio.setup.notify import ServiceManager, without_manager_variables
from clawtrio.supervise import REPORTS_TO, supervise
from clawtrio.tools import files
from clawtrio.tools.facts.tools import TOOLS as FACT_TOOLS
from clawtrio.tools.tool import Context, Tool
from clawtrio.tools.web import Web
from clawtrio.voice.host import HostVoice

if TYPE_CHECKING:
    from clawtrio.automation.cron import Cron
    from clawtrio.removal.service import Removal

log = logging.getLogger(__name__)

T = TypeVar("T")


class Core:
    """The parts that the gateway and `clawtrio agent --local` both need. No other module is given it."""

    def __init__(self, snapshot: Snapshot, journal: Journal, http: HttpClient, nursery: trio.Nursery) -> None:
        self.snapshots = Snapshots(snapshot)
        self.journal = journal
        self.http = http
        self.events = Events()
        self.alerts = snapshot.alerts
        self.outages = Outages(self.alerts)
        self.lanes = Lanes(snapshot.config)
        self.workers = OutboxWorkers()
        self.mirror = SessionMirror(journal)
        self.transcript_log = TranscriptLog(journal)
        self.transcripts = Transcripts(self.transcript_log.add)
        self.memory = Memory(lambda _: self.snapshots.current.roster, http, nursery)
        self.voice = HostVoice(nursery)
        self.tool_services = ToolServices(snapshot.config, self.alerts)
        self.queue = WorkQueue(
            journal,
            self.snapshots,
            self.lanes,
            self.events,
            on_reply_queued=self.workers.wake,
            on_sessions_changed=self.mirror.touch,
            on_session_stopped=self.tool_services.shell.end_session,
        )
        self.downloader = Downloader(self.snapshots, self.workers, self.outages)
        self.tool_contexts = ToolContexts(self.queue, self.lanes, self.tool_services.workplace)
        self.accounts = Accounts(
            self.snapshots,
            self.queue,
            self.lanes,
            self.events,
            self.workers,
            self.downloader,
            self.outages,
            http,
            self.voice,
        )

    async def reconfigure(self, config: Config) -> None:
        """Give every later turn `config`; running turns keep theirs. After a UserError, the old one holds."""
        snapshot = await self.snapshots.current.successor(config)
        await self.mirror.import_newer(snapshot.agents)
        self.snapshots.current = snapshot
        use_network(lambda: config.environment)
        self.lanes.resize(config)
        self.outages.hurry()
        self.tool_services.reconfigure(config)
        await self.memory.stop()


def tool_catalog(core: Core, automation: Automation | None, gateway: Gateway | None) -> ToolCatalog:
    """The one list of all tools. Of two with one name, the first counts."""
    snapshots, queue, services = core.snapshots, core.queue, core.tool_services
    directory = Directory(snapshots, queue)
    built_in: list[Tool[Any]] = [
        *files.TOOLS,
        *services.shell.tools,
        *Web().tools,
        *core.memory.tools,
        *FACT_TOOLS,
        *directory.tools,
        *Delegation(snapshots, queue, core.lanes, directory).tools,
        *Messenger(snapshots, queue, core.workers).tools,
        tts_tool(snapshots, queue, core.http, core.voice),
        *([automation.tool] if automation else []),
    ]

    async def catalog(context: Context) -> list[Tool[Any]]:
        of_nodes = gateway.node_tools if gateway else []
        return [*built_in, *of_nodes, *await services.external.tools(context)]

    return catalog


def _small_profile(core: Core, automation: Automation | None, facts: TurnFacts) -> ProfileTurn:
    from clawtrio.small.tools import Services
    from clawtrio.small.turn import SmallTurn

    return SmallTurn(facts, Services(automation, core.memory))


async def _transcribe_uploads(core: Core, snapshot: Snapshot, work: Work) -> Work:
    from clawtrio.runtime.inbound.voice_notes import transcribe_uploads

    return await transcribe_uploads(core.http, core.voice, core.outages, core.queue, snapshot, work)


async def _run_command(core: Core, preparer: Preparer, reloader: Reloader, lane: Lane, work: Work) -> None:
    from clawtrio.runtime.turn.commands.run import Commands

    approvals = core.tool_services.approvals
    commands = Commands(
        core.snapshots, core.queue, preparer, core.transcripts, approvals, core.alerts, reloader.apply_edit
    )
    await commands.run(lane, work)


def start_agents(
    core: Core, nursery: trio.Nursery, automation: Automation | None = None, gateway: Gateway | None = None
) -> None:
    """From now on, work in the queue gets its turns."""
    queue, services, slow_turns = core.queue, core.tool_services, SharedTimer(SLOW_TURN_SECONDS)
    catalog = tool_catalog(core, automation, gateway)
    preparer = Preparer(catalog, core.tool_contexts, services, queue, core.journal, core.outages)
    parts = TurnParts(
        queue,
        core.events,
        core.workers,
        preparer,
        core.downloader,
        core.transcripts,
        slow_turns,
        core.outages,
        partial(_small_profile, core, automation),
        partial(_transcribe_uploads, core),
    )
    reloader = gateway.reloader if gateway else Reloader(core.snapshots, core.reconfigure)
    run_command = partial(_run_command, core, preparer, reloader)
    nursery.start_soon(services.run)
    nursery.start_soon(slow_turns.run)
    nursery.start_soon(core.lanes.run, Dispatcher(core.snapshots, core.lanes, parts, run_command).run_next)


def make_gateway(core: Core, automation: Automation, reloader: Reloader) -> Gateway:
    return Gateway(
        snapshots=core.snapshots,
        journal=core.journal,
        queue=core.queue,
        events=core.events,
        alerts=core.alerts,
        lanes=core.lanes,
        workers=core.workers,
        transcripts=core.transcripts,
        transcript_log=core.transcript_log,
        approvals=core.tool_services.approvals,
        shell=core.tool_services.shell,
        tool_contexts=core.tool_contexts,
        memory=core.memory,
        automation=automation,
        accounts=core.accounts,
        reloader=reloader,
        make_removal=lambda reload: make_removal(core, automation.cron, reload),
    )


def make_removal(core: Core, cron: "Cron", reload: Callable[[], Awaitable[None]]) -> "Removal":
    """Imported on first use, since it is seldom needed."""
    from clawtrio.removal.service import Removal

    return Removal(
        snapshots=core.snapshots,
        journal=core.journal,
        queue=core.queue,
        lanes=core.lanes,
        mirror=core.mirror,
        transcripts=core.transcripts,
        transcript_log=core.transcript_log,
        external=core.tool_services.external,
        recall=core.memory.recall,
        cron=cron,
        reload=reload,
    )


@asynccontextmanager
async def running_core(config: Config) -> AsyncIterator[tuple[Core, trio.Nursery]]:
    """Open the journal, and give a nursery that ends with the block. The caller owns the state directory."""
    use_network(lambda: config.environment)
    async with (
        Journal(journal_path(config.paths.state_dir)) as journal,
        HttpClient() as http,
        local_models() as local,
    ):
        snapshot = Snapshot(config, http, local)
        await snapshot.check_budgets()
        await trio.to_thread.run_sync(snapshot.roster.record_owner)
        async with trio.open_nursery() as outer:
            async with trio.open_nursery() as nursery:
                core = Core(snapshot, journal, http, nursery)
                await core.transcript_log.recover()
                await core.mirror.import_newer(snapshot.agents)
                await core.queue.transact(upgrade_to_household, sync=False)
                # These stop last, so that their final writes hold what the others stored as they ended.
                outer.start_soon(core.transcript_log.run)
                outer.start_soon(core.mirror.run)
                yield core, nursery
                nursery.cancel_scope.cancel()
            outer.cancel_scope.cancel()


async def serve(config: Config, options: ListenOptions | None = None) -> None:
    """Run the gateway until SIGTERM or Ctrl-C."""
    share_one_heap()
    manager, config = ServiceManager(), without_manager_variables(config)
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with running_core(config) as (core, nursery):
            REPORTS_TO.set(core.alerts)
            automation = Automation(core.snapshots, core.queue, core.events, nursery)
            has_channels = config.environment.get("CLAWDBOT_SKIP_CHANNELS") != "1"
            reconcile_accounts = partial(core.accounts.reconcile, nursery)
            backups = BackupSchedule(core.snapshots, core.alerts)
            reloader = Reloader(
                core.snapshots,
                core.reconfigure,
                automation.reconfigure,
                backups.reconfigure,
                *([reconcile_accounts] if has_channels else []),
            )
            gateway = make_gateway(core, automation, reloader)
            await Alerting(gateway).start(nursery)
            start_agents(core, nursery, automation, gateway)
            await nursery.start(listen, gateway, options or ListenOptions())
            snapshot = core.snapshots.current
            log.info(
                "clawtrio %s is ready on %s. Agents: %s. Accounts: %s",
                __version__,
                config.paths.state_dir,
                ", ".join(snapshot.agents),
                ", ".join(map("/".join, snapshot.accounts)) or "none",
            )
            if remark := owner_remark(snapshot.household):
                log.log(logging.WARNING if remark.is_problem else logging.INFO, "%s", remark.text)
            nursery.start_soon(announce, snapshot.models, snapshot.agents)
            await core.queue.recover()
            if has_channels:
                await reconcile_accounts()
                welcome = partial(welcome_newcomers, core.snapshots, core.queue)
                nursery.start_soon(supervise, "Welcoming newcomers", welcome)
            housekeeping = partial(run_housekeeping, core.queue, core.snapshots)
            nursery.start_soon(supervise, "Housekeeping", housekeeping)
            nursery.start_soon(give_back_after_turns, core.lanes, core.transcripts)
            nursery.start_soon(supervise, "Scheduled backups", backups.run)
            nursery.start_soon(supervise, "Reloading", reloader.run)
            nursery.start_soon(manager.run, core.snapshots, core.accounts, core.alerts)
            drop_leftovers()
            gc.freeze()  # What exists now stays, so later collections need not hold up the loop for it.
            give_back_memory()
            while await anext(signals) == signal.SIGHUP:
                reloader.request()
            log.info("Stopping. Whatever is unanswered stays in the journal")


def with_removal(config: Config, step: Callable[["Removal"], Awaitable[T]]) -> T:
    """Remove or forget someone in this process, for when no gateway is running. No turn and no job starts."""
    from clawtrio.automation.cron import Cron

    async def remove(core: Core, nursery: trio.Nursery) -> T:
        async def reload() -> None:
            await core.reconfigure(await trio.to_thread.run_sync(load_config))

        cron = Cron(core.snapshots, core.queue, nursery, partial(jobs_file, config), lambda *_: None)
        return await step(make_removal(core, cron, reload))

    return with_core(config, remove)


def with_core(config: Config, step: Callable[[Core, trio.Nursery], Awaitable[T]]) -> T:
    """Use the parts in this process, for when no gateway is running. No turn and no job starts."""

    async def run() -> T:
        async with running_core(config) as (core, nursery):
            result = await step(core, nursery)
        return result

    try:
        outcome = trio.run(run)
    except* StorageError as failures:
        raise UserError(str(first_cause(failures))) from None
    return outcome


async def answer_once(config: Config, work: Work) -> Outcome:
    """Run one turn in this process, for when no gateway is running."""
    async with running_core(config) as (core, nursery):
        start_agents(core, nursery)
        await core.queue.submit(work)
        try:
            outcome = await core.queue.outcome(work.id)
        finally:
            # After Ctrl-C, the next gateway must not carry on with what the user gave up.
            await core.queue.stop(work.session_key, only=work.id)
    return outcome
