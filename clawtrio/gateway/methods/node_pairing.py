"""`node.pair.*` and `node.rename`."""

from typing import Literal

from msgspec.structs import replace

from clawtrio.gateway.auth.logins import same_secret
from clawtrio.gateway.methods.devices import ByRequest
from clawtrio.gateway.nodes.pairings import About, Pairing, Pairings, Waiting
from clawtrio.gateway.nodes.roster import roster
from clawtrio.gateway.state import Call
from clawtrio.protocol import ApiError, Name, Ok, Params, Shape


class PairNode(About, frozen=True, kw_only=True, forbid_unknown_fields=True):
    silent: bool | None = None


class VerifyNode(Params, frozen=True, kw_only=True):
    node_id: Name
    token: Name


class NodeName(Params, frozen=True, kw_only=True):
    node_id: Name
    display_name: Name


class NodeAsked(Shape, frozen=True, kw_only=True):
    status: Literal["pending"]
    request: Waiting
    created: bool


class NodePairings(Shape, frozen=True, kw_only=True):
    pending: list[Waiting]
    paired: list[Pairing]


class NodeApproved(Shape, frozen=True, kw_only=True):
    request_id: str
    node: Pairing


class NodeRejected(Shape, frozen=True, kw_only=True):
    request_id: str
    node_id: str


class NodeVerified(Ok, frozen=True, kw_only=True):
    node: Pairing | None = None


async def node_pair_request(call: Call, params: PairNode) -> NodeAsked:
    request, created = await call.gateway.shared(Pairings).ask(params, params.silent)
    return NodeAsked(status="pending", request=request, created=created)


async def node_pair_list(call: Call, params: Params) -> NodePairings:
    pairings = call.gateway.shared(Pairings)
    paired = [replace(node, token=None) for node in (await pairings.stored()).values() if node.token]
    return NodePairings(pending=pairings.requests()[::-1], paired=paired)


async def node_pair_approve(call: Call, params: ByRequest) -> NodeApproved:
    pairings, request = _request(call, params)
    node = await pairings.approve(request)
    pairings.resolve(request, "approved")
    return NodeApproved(request_id=request.request_id, node=node)


async def node_pair_reject(call: Call, params: ByRequest) -> NodeRejected:
    pairings, request = _request(call, params)
    pairings.resolve(request, "rejected")
    return NodeRejected(request_id=request.request_id, node_id=request.node_id)


async def node_pair_verify(call: Call, params: VerifyNode) -> NodeVerified:
    node = (await call.gateway.shared(Pairings).stored()).get(params.node_id)
    if node and same_secret(params.token, node.token):
        return NodeVerified(ok=True, node=node)
    return NodeVerified(ok=False)


async def node_rename(call: Call, params: NodeName) -> NodeName:
    if not (name := params.display_name.strip()):
        raise ApiError("displayName is blank. Give a name.")
    if all(node.node_id != params.node_id for node in await roster(call.gateway)):
        raise ApiError("unknown nodeId. 'clawtrio nodes' lists them.")
    await call.gateway.shared(Pairings).update(Pairing(node_id=params.node_id, display_name=name))
    return NodeName(node_id=params.node_id, display_name=name)


def _request(call: Call, params: ByRequest) -> tuple[Pairings, Waiting]:
    pairings = call.gateway.shared(Pairings)
    for request in pairings.requests():
        if request.request_id == params.request_id:
            return pairings, request
    raise ApiError("unknown requestId. A request lapses after 5 minutes; ask again.")
