"""`pairing.*`: the people who write to a chat account. API clients are in `devices`."""

from typing import TYPE_CHECKING, Literal

import trio

from clawtrio.access import PairingRequest, waiting_requests
from clawtrio.access.accounts import pairing_stores
from clawtrio.access.pairing import reject_code
from clawtrio.budget.caps import payer_of
from clawtrio.clock import now_ms
from clawtrio.gateway.api import ApiCall
from clawtrio.people.approval import ApprovedSender, approve, list_requester, plan_listing
from clawtrio.people.leaving import revoke_pairing
from clawtrio.person import Role
from clawtrio.protocol import Name, Params, Shape
from clawtrio.registry import CHANNELS
from clawtrio.removal.results import RemovedPerson

if TYPE_CHECKING:
    ChannelName = str
else:  # msgspec refuses any other name, and lists these in the API's schema.
    ChannelName = Literal[*CHANNELS]

_BECOMES_THE_OWNER = (
    "Nobody is the owner yet, so the first who is approved becomes the owner. They get this dashboard's chat "
    'and notes, and can run commands on this machine. If this is not you, use "Approve as…" and give a role.'
)


class ChannelParams(Params, frozen=True, kw_only=True):
    channel: ChannelName
    account_id: Name | None = None


class RequestParams(ChannelParams, frozen=True, kw_only=True):
    code: Name


class ApproveSenderParams(RequestParams, frozen=True, kw_only=True):
    # A new name, or that of the person whose id this is.
    name: Name | None = None
    role: Role | None = None
    # As for `people.link`.
    confirm: bool = False


class RevokeSenderParams(ChannelParams, frozen=True, kw_only=True):
    id: Name


class PairedSender(Shape, frozen=True, kw_only=True):
    channel: str
    account_id: str
    id: str
    # Of the person whose id it is.
    name: str


class SenderList(Shape, frozen=True, kw_only=True):
    requests: list[PairingRequest]
    paired: list[PairedSender]
    # What to know before approving someone with no role.
    warning: str | None = None


async def pairing_list(call: ApiCall, params: Params) -> SenderList:
    def read() -> SenderList:
        stores = pairing_stores(call.config, None, None)
        household = call.snapshot.roster.refresh()
        paired = [
            PairedSender(
                channel=store.channel,
                account_id=store.account_id,
                id=own_id,
                name=payer_of(household, f"{store.channel}:{own_id}").name,
            )
            for store in stores
            for own_id in sorted(store.paired())
        ]
        warning = None if household.owner or household.guessed_owner else _BECOMES_THE_OWNER
        return SenderList(requests=waiting_requests(stores, now_ms()), paired=paired, warning=warning)

    return await trio.to_thread.run_sync(read)


async def pairing_approve(call: ApiCall, params: ApproveSenderParams) -> ApprovedSender:
    request = (params.channel, params.account_id, params.code)
    notes = await trio.to_thread.run_sync(
        lambda: list_requester(plan_listing(*request, params.name, params.role), confirmed=params.confirm)
    )
    if params.name or params.role:
        await call.gateway.use_saved_config()
    return await trio.to_thread.run_sync(approve, call.config, *request, notes)


async def pairing_reject(call: ApiCall, params: RequestParams) -> PairingRequest:
    stores = pairing_stores(call.config, params.channel, params.account_id)
    return await trio.to_thread.run_sync(reject_code, stores, params.code, now_ms())


async def pairing_revoke(call: ApiCall, params: RevokeSenderParams) -> RemovedPerson:
    left = await trio.to_thread.run_sync(
        revoke_pairing, call.config, params.channel, params.account_id, params.id
    )
    removed = await call.gateway.removal().stop(left)
    await call.api.sign_out_members(removed.ids)
    return removed
