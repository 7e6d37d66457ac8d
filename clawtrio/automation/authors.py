"""Whose job it is: the rights that it runs with, and who may change it. No I/O.

A job stores who asked, and never a role. One with no `creator` came through the API.
"""

from collections.abc import Iterable
from datetime import tzinfo
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clawtrio.automation.jobs import AgentTurn, Creator, Job
from clawtrio.automation.times import zone_of
from clawtrio.config import Config, agent_id_or_default
from clawtrio.errors import UserError
from clawtrio.journal.records import Work
from clawtrio.messages import Rights
from clawtrio.people.household import Household
from clawtrio.people.seats import asker_of, home_of_work, is_from_someone_removed, role_of
from clawtrio.person import OWNER, Person, Role, is_group_home, outranks
from clawtrio.ports import Caller
from clawtrio.routing import canonical_key
from clawtrio.runtime.queue.relay import UNNAMED_OWNER
from clawtrio.runtime.turn.tools.reach import sees_all_sessions
from clawtrio.session_key import SessionKey


class Asker(Struct, frozen=True):
    """Who asks about jobs: a turn, or a person on the dashboard."""

    household: Household
    # The conversation, as a new job stores it.
    source: Creator
    role: Role
    home: str
    person: Person | None
    # Whose jobs are theirs besides their own: nobody's, the API's, or everyone's.
    reach: Literal["own", "api", "all"] = "own"
    # On the dashboard, a person has their jobs with every agent, and an edit leaves a job in its chat.
    on_dashboard: bool = False

    @staticmethod
    def of_turn(household: Household, caller: Caller, *, sandboxed: bool = False) -> "Asker":
        config, seat = household.config, caller.seat
        in_session = caller.origin == "api" and not caller.address
        source = Creator(caller.session_key, caller.address, replace(caller.rights, hops=0), in_session)
        asker = Asker(household, source, seat.role, seat.home, seat.person)
        if not seat.is_owner or seat.is_group:
            return asker
        if sees_all_sessions(config, caller, sandboxed):
            return replace(asker, reach="all")
        # A job from the API belongs to the main session, which by default is the holder's direct chat.
        in_main = seat.holds and config.session.dm_scope is None and not sandboxed
        return replace(asker, reach="api") if in_main else asker

    @property
    def session_key(self) -> str:
        return self.source.session_key

    @property
    def agent_id(self) -> str:
        return SessionKey.parse(self.session_key).agent_id

    @property
    def zone(self) -> tzinfo:
        return zone_of(self.household.time_zone(self.person))

    def creator(self, jobs: Iterable[Job]) -> Creator:
        """What a task schedules belongs to the conversation that asked for the task."""
        config = self.household.config
        parents = (job.creator for job in jobs if own_session(config, job) == self.session_key)
        if parent := next(filter(None, parents), None):
            return replace(self.source, session_key=parent.session_key, in_session=parent.in_session)
        return self.source

    def editor(self, job: Job, jobs: Iterable[Job]) -> Creator | None:
        """Who changes `job`, for `creator_after`. None leaves it its creator."""
        if not self.on_dashboard:
            return self.creator(jobs)
        if not job.creator or not outranks(role_of_job(self.household, job), self.role):
            return None
        return replace(job.creator, rights=self.source.rights)

    def owns(self, job: Job) -> bool:
        if not self.on_dashboard and agent_of(self.household.config, job) != self.agent_id:
            return False
        if not job.creator:
            return self.reach != "own"
        return self.reach == "all" or rights_of(self.household, job.creator).home == self.home

    def sees(self, job: Job) -> bool:
        """Their own, and what was set for them. A group is not shown what was set for one of its people."""
        return self.owns(job) or bool(job.recipient and self.household.home_of(job.recipient) == self.home)

    def may_move(self, job: Job) -> bool:
        """Only their own plain reminder goes to another of their chats. A task depends on its agent."""
        if not job.creator or job.recipient or isinstance(job.payload, AgentTurn):
            return False
        return rights_of(self.household, job.creator).home == self.home

    def require_own(self, job: Job) -> None:
        if not self.owns(job):
            raise UserError("Someone else set this for you, so you can only remove it.")

    def require_may_run(self, job: Job) -> None:
        self.require_own(job)
        if outranks(role_of_job(self.household, job), self.role):
            raise UserError("That job runs with more rights than you have, so you cannot start it.")

    def text_of(self, job: Job) -> str:
        """The recipient of a task is to get its answer, and not its instructions."""
        return "(a task)" if isinstance(job.payload, AgentTurn) and not self.owns(job) else job.text

    def parties(self, job: Job) -> dict[str, str]:
        """`for` whom they set it, or `from` whom it is. Empty for a job that concerns one person."""
        household = self.household
        if not (job.creator and job.recipient):
            return {}
        if self.owns(job):
            return {"for": person.name if (person := household.person(job.recipient)) else job.recipient}
        author = household.person(rights_of(household, job.creator).asker or OWNER)
        return {"from": author.name if author else UNNAMED_OWNER}


def agent_of(config: Config, job: Job) -> str:
    return agent_id_or_default(config, job.agent_id)


def own_session(config: Config, job: Job) -> str:
    return canonical_key(config, f"cron:{job.id}", agent_of(config, job))


def rights_of(household: Household, creator: Creator) -> Rights:
    """With its home filled in, which an older job does not store."""
    work = _as_work(creator)
    return replace(creator.rights, asker=asker_of(work), home=home_of_work(household, work))


def role_of_job(household: Household, job: Job) -> Role:
    return role_of(household, _as_work(job.creator)) if job.creator else "owner"


def cause_for(role: Role, cause: str | None) -> str | None:
    """A failure's cause may name paths, settings and where keys are kept, which only an owner is shown."""
    return cause if role == "owner" or not cause else "My owner can see why with `clawtrio cron runs`."


def has_left(household: Household, creator: Creator) -> bool:
    """Whether its author was removed from the household, or is a guest whose direct chat is closed now."""
    if is_from_someone_removed(household, _as_work(creator)):
        return True
    rights, chat = rights_of(household, creator), creator.address
    if not (rights.asker and chat) or household.person(rights.asker) or is_group_home(rights.home):
        return False
    # Their user name may be listed, and is not pinned to their id until they write again.
    if any(channel == chat.channel for channel, _ in household.awaited_names):
        return any(rights.asker in each.ids for each in household.records.former)
    account = household.config.merged_accounts.get(chat.channel, {}).get(chat.account_id)
    return account is not None and account.dm_policy != "open" and "*" not in account.allow_from


def creator_after(household: Household, old: Job, new: Job, editor: Creator) -> Creator | None:
    """No words run with more rights than their author has, and nobody times a job that outranks them."""
    reworded = (new.text, new.name) != (old.text, old.name)
    by_lower_role = outranks(role_of_job(household, old), role_of(household, _as_work(editor)))
    return editor if reworded or by_lower_role else old.creator


def _as_work(creator: Creator) -> Work:
    agent_id = SessionKey.parse(creator.session_key).agent_id
    return Work("", agent_id, creator.session_key, "cron", "", rights=creator.rights)
