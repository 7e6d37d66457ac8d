"""Users' cron jobs, with what the scheduler had recorded of them. OpenClaw's own jobs stay behind."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from clawtrio.automation.editing import read_job
from clawtrio.automation.jobs import At, Creator, Job
from clawtrio.automation.schedule import adopted
from clawtrio.clock import now_ms
from clawtrio.config import Config, agent_id_or_default
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.importing.move import Move
from clawtrio.importing.source import items, section
from clawtrio.importing.stores import our_key
from clawtrio.messages import Address, Rights
from clawtrio.people.household import Household, sender_in
from clawtrio.registry import CHANNELS
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

Record = dict[str, Any]

_STATE = ("nextRunAtMs", "lastRunAtMs", "lastStatus", "lastDurationMs")
# The first schema has these in columns too.
_COLUMNS = {"nextRunAtMs": "next_run_at_ms", "lastRunAtMs": "last_run_at_ms", "runningAtMs": "running_at_ms"}


def read_jobs(
    move: Move, original: Config, household: Household, entries: Mapping[str, SessionEntry]
) -> list[Record]:
    jobs = []
    for record in _stored(move, original):
        # Before `declarationKey`, the description marked a plugin's job.
        if record.get("declarationKey") or "[managed-by=" in str(record.get("description")):
            continue
        name = str(record.get("name") or record.get("id"))[:60]
        try:
            job = _converted(move, name, record, household, entries)
        except UserError as error:
            move.report.left_behind.append(f"The job '{name}'. {error}")
        else:
            jobs.append(msgspec.to_builtins(job))
    move.report.count("jobs", len(jobs))
    return jobs


def _stored(move: Move, original: Config) -> Iterator[Record]:
    rows = list(map(dict, move.shared.rows("cron_jobs", "job_json, state_json, *", "ORDER BY sort_order")))
    for row in rows:
        record = {"updatedAtMs": row.get("updated_at")} | move.shared.parse(row["job_json"], "cron_jobs")
        state = section(record, "state") | move.shared.parse(row["state_json"], "cron_jobs")
        state |= {key: row[column] for key, column in _COLUMNS.items() if row.get(column) is not None}
        yield record | {"state": state}
    if rows or move.shared.version > 1:
        return
    file = move.source.locate(original.cron.store or str(move.source.folder / "cron/jobs.json")).file
    states = section(move.source.read(file.with_name(f"{file.stem}-state.json")), "jobs")
    for record in map(section, items(move.source.read(file).get("jobs"))):
        later = section(states, str(record.get("id")))
        yield record | later | {"state": section(record, "state") | section(later, "state")}


def _converted(
    move: Move, name: str, record: Record, household: Household, entries: Mapping[str, SessionEntry]
) -> Job:
    state, target = section(record, "state"), str(record.get("sessionTarget") or "")
    state = {"lastStatus": state.get("lastRunStatus")} | state
    if (kind := section(record, "payload").get("kind")) not in (None, "agentTurn", "systemEvent"):
        raise UserError(f"It runs a {kind}, and clawtrio's jobs are turns of an agent.")
    asked_in = section(record, "owner").get("sessionKey") or record.get("sessionKey")
    fields = record | {"state": {key: state[key] for key in _STATE if state.get(key) is not None}}
    if target == "current" or target.startswith("session:"):
        asked_in = asked_in or target.partition(":")[2]
        fields["sessionTarget"] = "isolated"
        move.report.notes.append(
            f"The job '{name}' now runs in a session of its own, without a chat's history."
        )
    turn = section(record, "payload")
    if kind == "agentTurn" and not section(record, "delivery") and turn.get("deliver") is None:
        # OpenClaw announces the answer unless it is told not to, and we only if we are told to.
        fields["payload"] = turn | {"deliver": True}
    job = read_job({"updatedAtMs": record.get("createdAtMs")} | fields, now_ms())
    adopted(job, now_ms())
    agent_id = agent_id_or_default(household.config, job.agent_id)
    if asked_in:
        key = SessionKey.parse(our_key(agent_id, str(asked_in)))
        creator = _creator(household, job, key, entries.get(key.text))
        job = msgspec.structs.replace(
            job, agent_id=key.agent_id if creator else job.agent_id, creator=creator
        )
        if key.is_group:
            move.report.notes.append(f"The job '{name}' was set in a group, and runs with a guest's rights.")
    if state.get("runningAtMs") and job.enabled:
        # The run may have had its effect, so it is not made up for.
        once = isinstance(job.schedule, At)
        after = msgspec.structs.replace(job.state, next_run_at_ms=None)
        job = msgspec.structs.replace(job, enabled=not once, state=after)
        move.report.notes.append(f"OpenClaw stopped during a run of the job '{name}', which is not repeated.")
    return job


def _creator(household: Household, job: Job, key: SessionKey, entry: SessionEntry | None) -> Creator | None:
    """Without one, a job has the rights of the agent's holder, and reports to the main session."""
    chat = entry.last_address if entry and entry.last_channel in CHANNELS else None
    if key.peer is None:
        # Several people may have written in the main session, so the job's own chat says who asked.
        chat = _delivered_to(job)
        if not (chat and household.person(sender_in(chat))):
            return None
    elif not chat and key.channel in CHANNELS:
        chat = channel_type(key.channel or "").parse_target(key.peer, job.sending.account_id, key.thread)
    if not chat:
        raise UserError("The chat that asked for it is on a channel that clawtrio does not have.")
    if key.is_group:
        return Creator(key.text, chat, Rights(home=household.home_of_session(key, None) or ""))
    asker = sender_in(chat)
    if key.peer is None and household.home_of(asker) == household.holder(key.agent_id):
        return None
    rights = Rights(trusted=bool(household.person(asker)), asker=asker, home=household.home_of(asker))
    return Creator(key.text, chat, rights)


def _delivered_to(job: Job) -> Address | None:
    sending = job.sending
    if sending.mode != "announce" or sending.channel not in CHANNELS or not sending.to:
        return None
    return channel_type(sending.channel or "").parse_target(sending.to, sending.account_id)
