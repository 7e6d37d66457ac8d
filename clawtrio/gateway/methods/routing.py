"""`routing.list` and `routing.explain`: the bindings, and where a message would go."""

from typing import Literal

import trio

from clawtrio.config import default_agent_id
from clawtrio.config.checks import advice
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.auth.connect import Names
from clawtrio.protocol import Name, Params, Shape
from clawtrio.routing import rules_of, trim
from clawtrio.routing.explain import Explanation, Query, explain


class RoutedPeer(Params, frozen=True, kw_only=True):
    kind: Literal["dm", "group", "channel"]
    id: Name


class ExplainParams(Params, frozen=True, kw_only=True):
    channel: Name
    account_id: Name | None = None
    peer: RoutedPeer | None = None
    parent_id: Name | None = None
    guild_id: Name | None = None
    team_id: Name | None = None
    roles: Names = ()
    thread_id: Name | None = None


class RoutedAccount(Shape, frozen=True, kw_only=True):
    channel: str
    account_id: str


class ListedBinding(RoutedAccount, frozen=True, kw_only=True):
    agent_id: str
    match: str
    tier: str


class Bindings(Shape, frozen=True, kw_only=True):
    default_agent_id: str
    agent_ids: list[str]
    accounts: list[RoutedAccount]
    # In the config's order.
    bindings: list[ListedBinding]
    notes: list[str]


async def routing_list(call: ApiCall, params: Params) -> Bindings:
    snapshot = call.snapshot
    return Bindings(
        default_agent_id=default_agent_id(snapshot.config),
        agent_ids=list(snapshot.agents),
        accounts=[RoutedAccount(channel=channel, account_id=name) for channel, name in snapshot.accounts],
        bindings=[
            ListedBinding(
                channel=rule.channel,
                account_id=rule.account_id,
                agent_id=rule.missing_agent or rule.agent_id,
                match=rule.describe(),
                tier=rule.tier,
            )
            for rule in rules_of(snapshot.config)
        ],
        notes=await trio.to_thread.run_sync(lambda: list(advice(snapshot.config))),
    )


async def routing_explain(call: ApiCall, params: ExplainParams) -> Explanation:
    peer = params.peer
    if not trim(params.channel) or (peer and not trim(peer.id)):
        raise UserError("The channel and the peer's id must not be blank.")
    query = Query(
        channel=trim(params.channel),
        account_id=trim(params.account_id or ""),
        peer_kind=peer.kind if peer else None,
        peer_id=trim(peer.id) if peer else None,
        guild_id=_given(params.guild_id),
        team_id=_given(params.team_id),
        parent_peer_id=_given(params.parent_id),
        roles=tuple(filter(None, map(trim, params.roles))),
        thread_id=_given(params.thread_id),
    )
    household = await trio.to_thread.run_sync(call.snapshot.roster.refresh)
    return await trio.to_thread.run_sync(explain, call.config, query, household)


def _given(text: str | None) -> str | None:
    return trim(text or "") or None
