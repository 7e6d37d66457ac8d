"""Removing and forgetting, step by step. The gateway runs this, and so does a command where none is running.

Forgetting shuts the person out, ends their work, and deletes from the outside in: first what can be found
only by way of something else. Their record in `people.json` goes last, so after a crash or an error the
same command finishes the job.
"""

import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path

import msgspec
import trio
from trio.to_thread import run_sync

from clawtrio.automation import run_log
from clawtrio.automation.authors import own_session
from clawtrio.automation.cron import Cron
from clawtrio.automation.jobs import Job
from clawtrio.config import Agent, existing_agent_id
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.journal import inbox, outbox, session_index
from clawtrio.journal.database import Journal
from clawtrio.journal.erasure import Erasure
from clawtrio.journal.records import Work
from clawtrio.journal.transcript_log import TranscriptLog
from clawtrio.people import leaving
from clawtrio.people.changes import Changed, describe_hand_over, find_person
from clawtrio.people.holders import record_holder
from clawtrio.people.household import Household, sender_id
from clawtrio.people.records import Former, RecordsFile
from clawtrio.recall.ended import Conversation
from clawtrio.recall.service import Recall
from clawtrio.removal import files
from clawtrio.removal.excerpts import blank_excerpts
from clawtrio.removal.hand_over import change_holder, end_main_conversation
from clawtrio.removal.results import ForgottenPerson, RemovedPerson, StoppedJob, StoppedMessage
from clawtrio.removal.selection import Belongings, with_descendants
from clawtrio.removal.transcripts import (
    Stored,
    attached_in,
    homes_in,
    jobs_run_in,
    spawned_in,
    stored_transcripts,
    written_by,
)
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.session_mirror import SessionMirror
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.sandbox.inventory import remove_homes
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry, transcript_name
from clawtrio.sessions.transcript import Transcripts
from clawtrio.tools.external import ExternalTools

# How long a stopped turn gets to write its last lines.
SETTLE_SECONDS = 20
# While turns run, a file that was copied this recently may be about to be sent.
FRESH_COPY_SECONDS = 600
# How long after a conversation's last message its reply may have been sent.
SENDING_MS = 60_000
_NEVER_DELETED = (
    "Backups. A scheduled one goes once newer ones replace it; any other stays until you delete it.",
    "The config's .bak copies and the gateway's log.",
    "What the chat service and the model's provider keep.",
    "What they said in groups, in a session that someone else holds, or in a message to someone else.",
    "What they put in the shared folder.",
)


class _Sessions(msgspec.Struct, frozen=True):
    """All sessions, in the index and on the disk."""

    agents: dict[str, Agent]
    indexed: list[tuple[str, str, SessionEntry]]
    transcripts: list[Stored]

    @property
    def entries(self) -> dict[str, SessionEntry | None]:
        named = dict.fromkeys(each.key for each in self.transcripts if each.key)
        return named | {key: entry for _, key, entry in self.indexed}

    async def unindexed_children(self, transcripts: list[Stored]) -> set[str]:
        return await run_sync(spawned_in, transcripts) - {key for _, key, _ in self.indexed}


class Removal:
    """Takes people out of the running parts or out of an agent, and deletes people's and sessions' data."""

    def __init__(
        self,
        *,
        snapshots: Snapshots,
        journal: Journal,
        queue: WorkQueue,
        lanes: Lanes,
        mirror: SessionMirror,
        transcripts: Transcripts,
        transcript_log: TranscriptLog,
        external: ExternalTools,
        recall: Recall,
        cron: Cron,
        reload: Callable[[], Awaitable[None]],
    ) -> None:
        """`reload` puts the config on disk in use, or raises UserError."""
        self._snapshots = snapshots
        self._journal = journal
        self._queue = queue
        self._lanes = lanes
        self._mirror = mirror
        self._transcripts = transcripts
        self._transcript_log = transcript_log
        self._external = external
        self._recall = recall
        self._cron = cron
        self._reload = reload

    async def remove(self, who: str) -> RemovedPerson:
        return await self.stop(await run_sync(leaving.remove_person, who))

    async def stop(self, left: leaving.Left) -> RemovedPerson:
        """Switch off the jobs of someone who has left, and end their waiting and running work."""
        await self._reload()
        if not (former := left.former):
            return RemovedPerson(account_ids=left.account_ids, notes=left.notes)
        theirs, notes, jobs = await self._belongings(former), list(left.notes), []
        try:
            for job in await self._cron.jobs():
                if job.enabled and theirs.has_job(job):
                    jobs.append(await self._cron.update(job.id, {"enabled": False}))
        except UserError as error:
            notes.append(f"Their jobs were not all switched off. {error}")
        stopped = await self._queue.transact(Transaction.stop_where, theirs.has_work)
        indexed = await self._queue.read(session_index.everything)
        self._queue.end_commands(key for _, key, entry in indexed if theirs.has_session(key, entry))
        return RemovedPerson(
            ids=former.ids,
            name=former.name,
            account_ids=left.account_ids,
            jobs=_named(jobs),
            messages=[StoppedMessage(work.id, work.session_key) for work in stopped],
            notes=notes,
        )

    async def forget(self, who: str) -> ForgottenPerson:
        left = await run_sync(partial(leaving.remove_person, who, keeps_data=False))
        removed, former = await self.stop(left), left.former
        assert former
        theirs, snapshot = await self._belongings(former), self._snapshots.current
        config, household = snapshot.config, snapshot.household
        all_jobs, known = await self._cron.jobs(), await self._sessions()
        all_jobs += [each.job for each in await self._cron.faulty()]
        jobs = list(filter(theirs.has_job, all_jobs))
        sessions = {**dict.fromkeys(await self._queue.read(inbox.session_keys)), **known.entries}
        keys = {key for key, entry in sessions.items() if theirs.has_session(key, entry)}
        keys = with_descendants(keys | {own_session(config, job) for job in jobs}, known.entries)
        await self._settle(keys, theirs.has_work, {job.id for job in jobs})

        known = await self._sessions()
        transcripts, mixed = await run_sync(_transcripts_of, known, keys, former.ids, household)
        await self._cron.save()
        # A job that has been removed leaves its run log, and perhaps a session that names no home.
        store = Path((await self._cron.overview()).store_path)
        logged = await run_sync(run_log.job_ids_where, store, theirs.has_job)
        ended = (logged | await run_sync(jobs_run_in, transcripts)) - {job.id for job in all_jobs}
        job_ids = ended | {job.id for job in jobs}
        of_jobs = {f"cron:{each}".lower() for each in job_ids}
        homeless = (key for key, entry in known.entries.items() if not (entry and entry.home))
        more = {key for key in homeless if SessionKey.parse(key).name in of_jobs}
        more = (more | await known.unindexed_children(transcripts)) - keys
        transcripts += [each for each in known.transcripts if each.key in more]
        keys |= more

        held = [each for each in known.agents if household.holder(each) in theirs.ids]
        places = await run_sync(lambda: list(files.places_of(config, theirs.homes, held)))
        scratch, shared_scratch = files.scratch_folders(household, former.ids[0], keys)
        places += scratch
        places += await run_sync(lambda: files.older_attachments(config, attached_in(transcripts)))
        channels = dict.fromkeys(each.partition(":")[0] for each in former.ids)
        not_deleted = [
            *_NEVER_DELETED,
            *filter(None, (channel_type(each).keeps_of_people for each in channels)),
            *(f"{each}, which others' sandboxes share." for each in shared_scratch),
        ]
        await self._external.close_under(places)
        try:
            await remove_homes(config, theirs.homes)
        except UserError as error:
            not_deleted.append(f"Their containers. {error} Then run: clawtrio people forget {former.ids[0]}")
        # A group's job that someone else has taken over stays, but loses its log.
        logs = [run_log.path_of(store, each) for each in job_ids | logged]
        deleted = await run_sync(files.delete, [*logs, *places])
        chats = {
            (chat.channel, chat.account_id, chat.chat_id)
            for _, key, entry in known.indexed
            if key in keys and SessionKey.parse(key).kind == "dm" and (chat := entry.last_address)
        }
        erasure = Erasure(
            session_keys=keys,
            session_ids={each.session_id for each in transcripts},
            job_ids=job_ids,
            is_sender=lambda channel, own_id: sender_id(channel, own_id) in theirs.ids,
            is_chat=lambda to: (to.channel, to.account_id, to.chat_id) in chats or theirs.has_chat(to),
            person_ids=theirs.ids,
        )
        deleted += await self._erase(erasure, transcripts, known)
        for job in jobs:
            await self._cron.remove(job.id)
        deleted += await self._delete_sent_copies()
        not_deleted += await run_sync(lambda: list(files.left_behind(config, held)))
        if mixed:
            not_deleted.append(
                f"Older transcripts that they shared with others: {', '.join(map(str, mixed))}."
            )
        await run_sync(
            RecordsFile(config.paths).change, lambda records: leaving.without_person(records, former)
        )
        await run_sync(self._snapshots.current.roster.refresh)
        return ForgottenPerson(
            removed=removed,
            sessions=sorted(keys & known.entries.keys()),
            jobs=_named(jobs),
            files=deleted,
            not_deleted=not_deleted,
        )

    async def hand_over(self, who: str, agent: str) -> Changed:
        """Make a person an agent's holder. This changes the records, and not the config."""
        await self._reload()
        before = await run_sync(self._snapshots.current.roster.refresh)
        person, agent_id = find_person(before, who), existing_agent_id(before.config, agent)
        if before.workspace_home(agent_id) == person.home:
            await run_sync(record_holder, before.config, [agent_id], person.home)
        else:
            await self._mirror.import_newer(self._snapshots.current.agents)
            # The conversation's end is on disk first, so that a crash cannot leave it with the new holder.
            await self._queue.transact(end_main_conversation, agent_id)
            await self._queue.transact(change_holder, agent_id, person.home)
            self._queue.end_commands([before.main_session_key(agent_id)])
            await self._mirror.flush()
        await self._reload()
        return await run_sync(describe_hand_over, before, person, agent_id)

    async def delete_session(self, key: str) -> list[str]:
        """With its sub-agents' sessions, and all their transcripts. Returns the files that were deleted."""
        keys = with_descendants({key}, (await self._sessions()).entries)
        await self._settle(keys, lambda work: False, ())
        known = await self._sessions()
        keys |= await known.unindexed_children([each for each in known.transcripts if each.key in keys])
        transcripts = [each for each in known.transcripts if each.key in keys]
        erasure = Erasure(session_keys=keys, session_ids={each.session_id for each in transcripts})
        return await self._erase(erasure, transcripts, known)

    async def delete_entry(self, key: SessionKey) -> None:
        """Take a session out of the index, and keep its transcripts."""
        await self._queue.transact(Transaction.delete_entry, key.agent_id, key.text)
        # A restore or a rebuild would import the entry again from a `sessions.json` that is behind.
        await self._mirror.flush()

    async def delete_conversation(self, ended: Conversation) -> list[str]:
        """One ended conversation, with the sub-agents that it started. Its session goes on."""
        # A turn could copy the conversation's end into the current one, as an excerpt or in a summary.
        async with self._lanes.paused(ended.key):
            if (lane := self._lanes.of(ended.key)) and lane.running:
                raise UserError(
                    "A turn is under way in that session, so nothing was deleted. "
                    "Let it finish, or send /stop there, and try again."
                )
            return await self._delete_conversation(ended)

    async def _delete_conversation(self, ended: Conversation) -> list[str]:
        waiting = await self._queue.read(inbox.in_state, ended.key, "queued")
        if any(row.pin and row.pin.session_id == ended.session_id for row in waiting):
            raise UserError("A turn is still under way in that conversation. Stop it, then delete it.")
        known = await self._sessions()
        own = [each for each in known.transcripts if each.path == ended.path]
        # A key in a transcript's text is believed only if the index does not give it to another session.
        children = await run_sync(spawned_in, own) & with_descendants({ended.key}, known.entries)
        keys = with_descendants(children | await known.unindexed_children(own), known.entries)
        await self._settle(keys, lambda work: False, ())
        transcripts = [*own, *(each for each in known.transcripts if each.key in keys)]
        erasure = Erasure(
            session_keys=keys,
            session_ids={ended.session_id, *(each.session_id for each in transcripts)},
            period=(ended.key, ended.started_at, ended.ended_at + SENDING_MS),
        )
        # The excerpts go first: after a crash, only the conversation itself leads to them.
        others = [each for each in known.transcripts if each.key == ended.key and each not in own]
        for path in await run_sync(blank_excerpts, ended, others) if own else ():
            self._transcripts.forget(path)
        config = self._snapshots.current.config
        its_files = await run_sync(files.files_of_conversation, config, ended.key, ended.path)
        return await run_sync(files.delete, its_files) + await self._erase(erasure, transcripts, known)

    async def _belongings(self, former: Former) -> Belongings:
        return Belongings(await run_sync(self._snapshots.current.roster.refresh), former)

    async def _sessions(self) -> _Sessions:
        agents = await run_sync(files.stored_agents, self._snapshots.current.config)
        await self._mirror.import_newer(agents)
        indexed = await self._queue.read(session_index.everything)
        current = {
            agents[agent_id].sessions_dir / transcript_name(key, entry): key
            for agent_id, key, entry in indexed
            if agent_id in agents
        }
        folders = [agent.sessions_dir for agent in agents.values()]
        return _Sessions(agents, indexed, await run_sync(stored_transcripts, folders, current))

    async def _settle(
        self, keys: set[str], is_theirs: Callable[[Work], bool], job_ids: Collection[str]
    ) -> None:
        """End the sessions' work, and wait until nothing of it can write again."""

        def is_meant(work: Work) -> bool:
            return work.session_key in keys or is_theirs(work)

        with trio.move_on_after(SETTLE_SECONDS) as waiting:
            while True:
                await self._queue.transact(Transaction.stop_where, is_meant)
                self._queue.end_commands(keys)
                jobs = await self._cron.jobs() if job_ids else []
                running = [work for lane in self._lanes.active() for work in lane.running]
                if not any(map(is_meant, running)) and not any(
                    job.id in job_ids and job.state.running_at_ms for job in jobs
                ):
                    await self._recall.stop()
                    break
                await trio.sleep(0.1)
        if waiting.cancelled_caught:
            raise UserError("A turn that was stopped has not ended yet, so nothing was deleted. Try again.")
        await self._transcript_log.flush()

    async def _erase(self, erasure: Erasure, transcripts: list[Stored], known: _Sessions) -> list[str]:
        # The journal's text is found by the transcripts' ids, and a transcript with no key by its entry.
        await self._queue.transact(Transaction.erase, erasure)
        pictures = await run_sync(files.pictures_of, self._snapshots.current.config, erasure.session_keys)
        deleted = await run_sync(
            files.delete, [*pictures, *(file for each in transcripts for file in each.files)]
        )
        for each in transcripts:
            self._transcripts.forget(each.path)
        await self._recall.purge(self._snapshots.current.config, erasure.person_ids)
        entries = [(agent_id, key) for agent_id, key, _ in known.indexed if key in erasure.session_keys]
        await self._queue.transact(_delete_entries, entries)
        await self._mirror.flush()
        # A session that stays open to its chat may have had another turn since it was settled.
        await self._transcript_log.flush()
        await self._journal.scrub()
        return deleted

    async def _delete_sent_copies(self) -> list[str]:
        older_than = time.time() - (FRESH_COPY_SECONDS if self._lanes.active() else 0)
        awaited = await self._queue.read(outbox.file_paths)
        config = self._snapshots.current.config
        return await run_sync(lambda: files.delete(files.sent_copies(config, awaited, older_than)))


def _delete_entries(tx: Transaction, entries: list[tuple[str, str]]) -> None:
    for agent_id, key in entries:
        tx.delete_entry(agent_id, key)


def _transcripts_of(
    known: _Sessions, keys: set[str], ids: Collection[str], household: Household
) -> tuple[list[Stored], list[Path]]:
    """Those that are the person's, and those with no key in which they wrote among others."""
    current = {entry.session_id for _, _, entry in known.indexed}

    def is_theirs(each: Stored) -> bool:
        # An agent may have changed hands, so the ended conversations of its main session go by their turns.
        if each.key and each.session_id not in current and household.is_main(SessionKey.parse(each.key)):
            homes = homes_in(each)
            if homes and None not in homes:
                return homes.issubset(ids) or (each.key in keys and not homes.isdisjoint(ids))
        return each.key in keys

    theirs, mixed = list(filter(is_theirs, known.transcripts)), []
    for each in (each for each in known.transcripts if each.key is None):
        some, only = written_by(each, ids)
        if only:
            theirs.append(each)
        elif some:
            mixed.append(each.path)
    return theirs, mixed


def _named(jobs: list[Job]) -> list[StoppedJob]:
    return [StoppedJob(job.id, job.name) for job in jobs]
