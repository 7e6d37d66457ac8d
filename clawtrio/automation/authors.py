"""Whose job it is: the rights that it runs with, and who may change it. No I/O.

A job stores who asked, and never a role. One with no `creator` came through the API.
"""

from msgspec.structs import replace

from clawtrio.automation.jobs import Creator, Job
from clawtrio.journal.records import Work
from clawtrio.messages import Rights
from clawtrio.people.household import Household
from clawtrio.people.seats import asker_of, home_of_work, is_from_someone_removed, role_of
from clawtrio.person import Role, is_group_home, outranks
from clawtrio.session_key import SessionKey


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
