"""The steps of an import, in their order. `stage.py` says what a crash at each leaves."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from sqlite3 import Connection

from clawtrio.automation import progress
from clawtrio.automation.store import Store as JobStore
from clawtrio.clock import now_ms
from clawtrio.config import Config, Paths, agent_ids, required, resolve_agent
from clawtrio.errors import UserError
from clawtrio.files import is_disk_fault
from clawtrio.importing import access, defaults, in_place, keys, leftovers, merge, running, workspaces
from clawtrio.importing.conversations import Conversations
from clawtrio.importing.finding import RECEIPT, config_in
from clawtrio.importing.jobs import Record, read_jobs
from clawtrio.importing.move import AGENT_DATABASE, Move
from clawtrio.importing.report import Report
from clawtrio.importing.settings import Settings
from clawtrio.importing.source import AGENT_VERSIONS, SHARED_VERSIONS, Source, items, read_object
from clawtrio.importing.stage import finish_in_place, is_held, staging, walk
from clawtrio.importing.stores import Store, our_key
from clawtrio.importing.unanswered import bring_unanswered
from clawtrio.journal import marks
from clawtrio.journal.schema import changing, reading
from clawtrio.journal.sessions_file import store_stamp, write_mirror
from clawtrio.people.household import Household
from clawtrio.people.roster import Roster, with_holders
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry
from clawtrio.state_lock import own_state

# A state directory with only these holds nothing of anyone's.
_NOT_STATE = ("config.lock", "models")


def import_state(
    folder: Path, paths: Paths, environ: Mapping[str, str], confirm: Callable[[Report], bool] | None
) -> Report:
    """Nothing changes until `confirm` has seen the report and agreed. Without it, this is a dry run."""
    if not (config_file := config_in(folder, paths, environ)):
        missing = environ.get("OPENCLAW_CONFIG_PATH") or folder / "openclaw.json"
        raise UserError(f"There is no {missing}. Name OpenClaw's folder: clawtrio import openclaw PATH")
    report = Report(str(folder := folder.resolve()), str(paths.state_dir))
    # OpenClaw, when it took over a ~/.clawdbot, left a link there to its own folder. That link is replaced.
    is_link = paths.state_dir.is_symlink() and paths.state_dir.resolve() == folder
    target = paths.state_dir.parent.resolve() / paths.state_dir.name if is_link else paths.state_dir.resolve()
    _require_apart(folder, target, paths)
    if is_held(target / in_place.LOCK):
        raise UserError(f"A gateway is running on {paths.state_dir}. Nothing was imported. Stop it first.")
    running.require_stopped(folder, config_file)
    running.require_stopped(target, paths.config_file)
    finish_interrupted(target)
    ours = target if target.is_dir() and not is_link else None
    try:
        with ExitStack() as cleanup:
            if ours and confirm:
                cleanup.enter_context(own_state(ours))
            stage = cleanup.enter_context(staging(paths.state_dir, target))
            source = Source(folder, config_file, paths.home, stage.scratch)
            with source.database(folder / "state/openclaw.sqlite", SHARED_VERSIONS) as shared:
                _build(Move(source, shared, stage, report), ours, environ)
            if confirm and confirm(report):
                running.require_stopped(folder, config_file)
                source.require_unchanged()
                cleanup.enter_context(own_state(stage.folder))
                if not ours and not is_link and os.path.lexists(target):
                    raise UserError(f"Something made {target} meanwhile. Nothing was imported. Try again.")
                kept = stage.swap(keep=report.replaces)
                report.imported, report.kept = True, str(kept) if kept else None
    except OSError as error:
        if not is_disk_fault(error):
            raise
        raise UserError(
            f"Nothing was imported, since {target.parent} cannot be written ({error.strerror}). "
            f"Make room for about twice the size of {folder}, and try again."
        ) from None
    return report


def finish_interrupted(state_dir: Path) -> Path | None:
    """Returns where the state from before that import is kept."""
    if not in_place.is_unfinished(state_dir):
        return None
    with own_state(state_dir):
        return finish_in_place(state_dir)


def _require_apart(folder: Path, target: Path, paths: Paths) -> None:
    if target.is_relative_to(folder) or folder.is_relative_to(target) or paths.home.is_relative_to(target):
        raise UserError(
            f"The state directory {paths.state_dir} and {folder} overlap, or it holds the home. "
            "Unset CLAWDBOT_STATE_DIR, or set it to a folder of its own."
        )
    if target.is_file():
        raise UserError(f"{target} is a file, where the state directory belongs. Move it away.")
    if (paths.config_file, paths.credentials_dir) != (
        paths.state_dir / "clawdbot.json",
        paths.state_dir / "credentials",
    ):
        raise UserError(
            "An import puts the config and the credentials into the state directory. "
            "Unset CLAWDBOT_CONFIG_PATH and CLAWDBOT_OAUTH_DIR."
        )


def _build(move: Move, ours: Path | None, environ: Mapping[str, str]) -> None:
    report, last = move.report, merge.read_receipt(ours) if ours else merge.Receipt()
    if last.source != report.source:
        last = merge.Receipt()
    report.again = bool(last.source)
    if ours and not report.again:
        report.replaces = any(
            not (path.name in _NOT_STATE or in_place.stays(path)) for path in ours.iterdir()
        )
        _require_nothing_owed(ours)
        report.set_aside = _household_in(ours)

    config, entries, jobs = _convert(move, Settings(move, environ))
    fresh = merge.digests(move)
    if ours and report.again:
        merge.merge_files(move, ours, last, fresh)
    elif ours and (ours / "models").is_dir():
        for file in (path for path, mode in walk(ours / "models") if stat.S_ISREG(mode)):
            merge.keep_file(file, move.stage.folder / file.relative_to(ours))
    with changing(move.stage.folder) as db:
        _write_jobs(db, move, jobs, last)
        merge.merge_sessions(db, entries, last)
        merge.merge_cursors(db, access.read_cursors(move))
        marks.put(db, marks.PEOPLE_UPGRADED, "1")
        for agent_id in agent_ids(config):
            store_stamp(
                db, agent_id, write_mirror(db, agent_id, resolve_agent(config, agent_id).sessions_file)
            )
    times = {merge.name_of(key): entry.updated_at for key, entry in entries.items()}
    job_ids = sorted({*last.jobs, *(merge.name_of(job["id"]) for job in jobs)})
    move.stage.write(
        RECEIPT, merge.Receipt(report.source, last.files | fresh, last.sessions | times, job_ids)
    )
    report.left_behind = list(dict.fromkeys(report.left_behind))


def _convert(move: Move, settings: Settings) -> tuple[Config, dict[str, SessionEntry], list[Record]]:
    """Write all that is files, and return what belongs in the journal and among the jobs."""
    original, source, report = settings.original, move.source, move.report
    if settings.draft.get(("gateway", "port")):
        running.require_free_port(original.gateway.port)
    ids = agent_ids(original)
    report.count("agents", len(ids))
    report.count("accounts", sum(map(len, original.merged_accounts.values())))
    lender = keys.inherited_from(settings)
    agent_dirs = {each: _agent_dir(source, original, each) for each in {*ids, lender}}
    with ExitStack() as opened:
        dbs = {
            each: opened.enter_context(source.database(folder / AGENT_DATABASE, AGENT_VERSIONS))
            for each, folder in agent_dirs.items()
        }
        stores = {each: Store(source, dbs[each], *_session_files(source, original, each)) for each in ids}
        own_keys = {each: keys.read_store(move, agent_dirs[each], db) for each, db in dbs.items()}
        shared_keys = keys.shared_store(move, own_keys[lender])
        keys.bring_keys(move, settings, shared_keys, {each: own_keys[each] for each in ids}, agent_dirs)
        access.bring_pairings(move)
        access.bring_exec_approvals(move)

        settings.move_paths()
        places = workspaces.place_workspaces(move, settings)
        defaults.keep_behaviour(settings)
        session_keys = [our_key(each, key) for each, store in stores.items() for key in store.entries]
        config = settings.save()
        household = _settle_household(config, session_keys, report)

        entries: dict[str, SessionEntry] = {}
        for agent_id, store in stores.items():
            (conversations := Conversations(move, household, agent_id, store)).bring()
            entries |= conversations.entries
        for db in (move.shared, *dbs.values()):
            report.left_behind += leftovers.in_database(db)
    for agent_id in ids:
        move.placed |= {
            agent_dirs[agent_id] / "auth-profiles.json",
            source.folder / f"agents/{agent_id}/sessions",
        }
    workspaces.copy_workspaces(move, places, agent_dirs)
    move.copy_named()
    bring_unanswered(move, config)
    report.left_behind += leftovers.in_folder(move, config, settings.draft.get(("channels",)))
    report.left_behind += settings.warnings()
    return config, entries, read_jobs(move, original, household, entries)


def _agent_dir(source: Source, config: Config, agent_id: str) -> Path:
    named = resolve_agent(config, agent_id).entry.agent_dir
    return source.locate(required(named)).file if named else source.folder / "agents" / agent_id / "agent"


def _session_files(source: Source, config: Config, agent_id: str) -> tuple[Path, Path]:
    """The index, and the folder of the transcripts."""
    usual = source.folder / "agents" / agent_id / "sessions"
    if not config.session.store:
        return usual / "sessions.json", usual
    index = source.locate(required(config.session.store).replace("{agentId}", agent_id)).file
    if not index.exists() and any(index.parent.glob(f"{index.stem}*.sqlite")):
        raise UserError(
            f"session.store has moved the sessions to {index.parent}, where clawtrio does not read "
            "their database. Nothing was imported. Move them back to OpenClaw's usual place first."
        )
    return index, usual if any(usual.glob("*.jsonl")) else index.parent


def _settle_household(config: Config, session_keys: list[str], report: Report) -> Household:
    """Record the owner and the holders, so that no later pairing gets the notes that came along."""
    roster = Roster(config)
    used = {SessionKey.parse(key).agent_id for key in session_keys}
    agents = [each for each in agent_ids(config) if each in used]
    household = roster.change(lambda records: with_holders(roster.household, records, agents))
    if owners := [each for person in household.people if person.role == "owner" for each in person.ids]:
        report.notes.append(
            f"Only an owner has this machine's shell: {', '.join(sorted(owners))}. "
            "'clawtrio people role NAME owner' changes that."
        )
    for agent_id in agents if household.people[1:] else ():
        if holder := household.holder(agent_id):
            report.notes.append(
                f"The workspace and notes of agent {agent_id} go to {holder}, and to nobody else. "
                f"'clawtrio people hold NAME {agent_id}' changes that."
            )
    return household


def _write_jobs(db: Connection, move: Move, jobs: list[Record], last: merge.Receipt) -> None:
    file = move.stage.folder / "cron/jobs.json"
    # After a crash, only the journal knows of our latest runs.
    if (recorded := progress.of_all_jobs(db)).by_job:
        ours = JobStore(file)
        ours.save(ours.load(now_ms(), recorded).values())
        progress.clear(db)
    stored = read_object(file)
    if merged := merge.merged_jobs(move, items(stored.get("jobs")), jobs, last):
        move.stage.write(file, stored | {"version": 1, "jobs": merged})


def _household_in(state_dir: Path) -> dict[str, int]:
    """What would stop being used. Files are counted, since Clawdbot's state has no journal."""
    found = {
        "config files": len(list(state_dir.glob("clawdbot.json"))),
        "transcripts": sum(1 for _ in state_dir.glob("agents/*/sessions/*.jsonl")),
        "people's folders": len(list(state_dir.glob("agents/*/homes/*"))),
        "files of keys": len(list(state_dir.glob("agents/*/agent/auth-profiles.json"))),
    }
    with suppress(UserError):
        found["jobs"] = len(items(read_object(state_dir / "cron/jobs.json").get("jobs")))
    return {kind: count for kind, count in found.items() if count}


def _require_nothing_owed(state_dir: Path) -> None:
    with reading(state_dir) as db:
        query = (
            "SELECT (SELECT count(*) FROM inbox WHERE state IN ('queued', 'urgent'))"
            " + (SELECT count(*) FROM held) + (SELECT count(*) FROM outbox WHERE error IS NULL)"
        )
        if waiting := db.execute(query).fetchone()[0]:
            raise UserError(
                f"Messages and replies that still wait in {state_dir}: {waiting}. Nothing was imported. "
                "Run the gateway until they are done, or import into a state of its own with --profile."
            )
