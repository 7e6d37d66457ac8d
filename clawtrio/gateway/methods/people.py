"""`people.*`: the household. A method that changes the config answers once the gateway uses the change."""

from collections.abc import Callable
from functools import partial

import trio

from clawtrio.gateway.api import ApiCall
from clawtrio.people import changes
from clawtrio.people.changes import Changed
from clawtrio.people.overview import People, describe
from clawtrio.person import Role
from clawtrio.protocol import Name, Params
from clawtrio.removal.results import ForgottenPerson, RemovedPerson


class AddPersonParams(Params, frozen=True, kw_only=True):
    name: Name
    ids: list[Name]
    role: Role | None = None
    timezone: Name | None = None


class PersonParams(Params, frozen=True, kw_only=True):
    # A name or an id.
    person: Name


class LinkParams(PersonParams, frozen=True, kw_only=True):
    id: Name
    group: bool = False


class RoleParams(PersonParams, frozen=True, kw_only=True):
    role: Role


class HoldParams(PersonParams, frozen=True, kw_only=True):
    agent_id: Name


async def people_list(call: ApiCall, params: Params) -> People:
    roster = call.snapshot.roster
    return await trio.to_thread.run_sync(lambda: describe(roster.refresh()))


async def people_add(call: ApiCall, params: AddPersonParams) -> Changed:
    return await _change(
        call, partial(changes.add_person, params.name, params.ids, params.role, params.timezone)
    )


async def people_link(call: ApiCall, params: LinkParams) -> Changed:
    link = changes.link_group if params.group else changes.link_id
    return await _change(call, partial(link, params.person, params.id))


async def people_role(call: ApiCall, params: RoleParams) -> Changed:
    return await _change(call, partial(changes.set_role, params.person, params.role))


async def people_hold(call: ApiCall, params: HoldParams) -> Changed:
    return await _change(call, partial(changes.hand_over, params.person, params.agent_id))


async def people_remove(call: ApiCall, params: PersonParams) -> RemovedPerson:
    return await call.gateway.removal().remove(params.person)


async def people_forget(call: ApiCall, params: PersonParams) -> ForgottenPerson:
    return await call.gateway.removal().forget(params.person)


async def _change(call: ApiCall, change: Callable[[], Changed]) -> Changed:
    changed = await trio.to_thread.run_sync(change)
    await call.gateway.use_saved_config()
    return changed
