"""`pairing.*`: the people who write to a chat account. API clients are in `devices`."""

from typing import TYPE_CHECKING, Literal

import trio

from clawtrio.access import PairingRequest, approve_code, revoke_sender, waiting_requests
from clawtrio.access.accounts import pairing_stores
from clawtrio.clock import now_ms
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.protocol import Name, Params, Shape
from clawtrio.registry import CHANNELS

if TYPE_CHECKING:
    ChannelName = str
else:  # msgspec refuses any other name, and lists these in the API's schema.
    ChannelName = Literal[*CHANNELS]


class ChannelParams(Params, frozen=True, kw_only=True):
    channel: ChannelName
    account_id: Name | None = None


class ApproveSenderParams(ChannelParams, frozen=True, kw_only=True):
    code: Name


class RevokeSenderParams(ChannelParams, frozen=True, kw_only=True):
    id: Name


class PairedSender(Shape, frozen=True, kw_only=True):
    channel: str
    account_id: str
    id: str


class SenderList(Shape, frozen=True, kw_only=True):
    requests: list[PairingRequest]
    paired: list[PairedSender]


class RevokedSender(Shape, frozen=True, kw_only=True):
    account_ids: list[str]


async def pairing_list(call: ApiCall, params: Params) -> SenderList:
    def read() -> SenderList:
        stores = pairing_stores(call.config, None, None)
        paired = [
            PairedSender(channel=store.channel, account_id=store.account_id, id=sender_id)
            for store in stores
            for sender_id in sorted(store.paired())
        ]
        return SenderList(requests=waiting_requests(stores, now_ms()), paired=paired)

    return await trio.to_thread.run_sync(read)


async def pairing_approve(call: ApiCall, params: ApproveSenderParams) -> PairingRequest:
    stores = await trio.to_thread.run_sync(pairing_stores, call.config, params.channel, params.account_id)
    return await trio.to_thread.run_sync(approve_code, stores, params.code, now_ms())


async def pairing_revoke(call: ApiCall, params: RevokeSenderParams) -> RevokedSender:
    stores = await trio.to_thread.run_sync(pairing_stores, call.config, params.channel, params.account_id)
    if not (account_ids := await trio.to_thread.run_sync(revoke_sender, stores, params.id)):
        raise UserError(f"{params.id} is not paired on {params.channel}. pairing.list shows who is.")
    return RevokedSender(account_ids=account_ids)
