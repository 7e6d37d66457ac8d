"""`people.*`: the household. A method that changes the config answers once the gateway uses the change."""

from collections.abc import Callable
from functools import partial

import trio

from clawtrio.gateway.api import ApiCall
from clawtrio.people import changes
from clawtrio.people.changes import Changed, Plan
from clawtrio.people.overview import People, describe
from clawtrio.person import Role
from clawtrio.protocol import Name, Params
from clawtrio.removal.results import ForgottenPerson, RemovedPerson


class AddPersonParams(Params, frozen=True, kw_only=True):
    name: Name
    ids: list[Name]
    role: Role | None = None
    timezone: Name | None = None
    confirm: bool = False


class PersonParams(Params, frozen=True, kw_only=True):
    # A name or an id.
    person: Name


class LinkParams(PersonParams, frozen=True, kw_only=True):
    id: Name
    group: bool = False
    # Needed where the change gives one person's data, or an owner's rights, to another id.
    confirm: bool = False


class DetailsParams(PersonParams, frozen=True, kw_only=True):
    name: Name | None = None
    timezone: Name | None = None


class RoleParams(PersonParams, frozen=True, kw_only=True):
    role: Role


class HoldParams(PersonParams, frozen=True, kw_only=True):
    agent_id: Name


async def people_list(call: ApiCall, params: Params) -> People:
    roster = call.snapshot.roster
    return await trio.to_thread.run_sync(lambda: describe(roster.refresh()))


async def people_add(call: ApiCall, params: AddPersonParams) -> Changed:
    plan = partial(changes.plan_add, params.name, params.ids, params.role, params.timezone)
    return await _save(call, plan, params.confirm)


async def people_link(call: ApiCall, params: LinkParams) -> Changed:
    plan = partial(changes.plan_link, params.person, params.id, group=params.group)
    return await _save(call, plan, params.confirm)


async def people_unlink(call: ApiCall, params: LinkParams) -> Changed:
    plan = partial(changes.plan_unlink, params.person, params.id, group=params.group)
    before = call.snapshot.household
    changed = await _save(call, plan, params.confirm)
    # A link is stored under one id, which may be the one that is now someone else's.
    if person := before.person(changed.person.home):
        await call.api.sign_out_members(set(person.ids) - set(changed.person.ids))
    return changed


async def people_set(call: ApiCall, params: DetailsParams) -> Changed:
    return await _change(call, partial(changes.set_details, params.person, params.name, params.timezone))


async def people_role(call: ApiCall, params: RoleParams) -> Changed:
    return await _change(call, partial(changes.set_role, params.person, params.role))


async def people_hold(call: ApiCall, params: HoldParams) -> Changed:
    return await call.gateway.removal().hand_over(params.person, params.agent_id)


async def people_remove(call: ApiCall, params: PersonParams) -> RemovedPerson:
    removed = await call.gateway.removal().remove(params.person)
    await call.api.sign_out_members(removed.ids)
    return removed


async def people_forget(call: ApiCall, params: PersonParams) -> ForgottenPerson:
    forgotten = await call.gateway.removal().forget(params.person)
    await call.api.sign_out_members(forgotten.removed.ids)
    return forgotten


async def _save(call: ApiCall, plan: Callable[[], Plan], confirmed: bool) -> Changed:
    return await _change(call, lambda: plan().save(confirmed=confirmed))


async def _change(call: ApiCall, change: Callable[[], Changed]) -> Changed:
    changed = await trio.to_thread.run_sync(change)
    await call.gateway.use_saved_config()
    return changed
