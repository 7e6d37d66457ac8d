"""`device.pair.*` and `device.token.*`. Nobody can grant a scope that they do not hold."""

from collections.abc import Sequence

from msgspec.structs import replace

from clawtrio.gateway.api import Call
from clawtrio.gateway.auth.connect import Names
from clawtrio.gateway.auth.devices import About, Device, Devices, PairingRequest, Token, about
from clawtrio.gateway.auth.scopes import OPERATOR, entitlements
from clawtrio.protocol import ApiError, Name, Params, Shape


class ByRequest(Params, frozen=True, kw_only=True):
    request_id: Name


class ByDevice(Params, frozen=True, kw_only=True):
    device_id: Name


class ByToken(ByDevice, frozen=True, kw_only=True):
    role: Name


class Rotate(ByToken, frozen=True, kw_only=True):
    scopes: Names | None = None


class ShownDevice(About, frozen=True, kw_only=True):
    created_at_ms: int
    approved_at_ms: int
    tokens: list[Token]


class DeviceList(Shape, frozen=True, kw_only=True):
    pending: list[PairingRequest]
    paired: list[ShownDevice]


class Approved(Shape, frozen=True, kw_only=True):
    request_id: str
    device: ShownDevice


class Removed(Shape, frozen=True, kw_only=True):
    device_id: str


class Rejected(Removed, frozen=True, kw_only=True):
    request_id: str


class Rotated(Shape, frozen=True, kw_only=True):
    device_id: str
    role: str
    token: str | None
    scopes: tuple[str, ...]
    rotated_at_ms: int | None


class Revoked(Shape, frozen=True, kw_only=True):
    device_id: str
    role: str
    revoked_at_ms: int


async def device_pair_list(call: Call, params: Params) -> DeviceList:
    devices = call.api.devices
    paired = sorted((await devices.paired()).values(), key=lambda device: -device.approved_at_ms)
    return DeviceList(pending=devices.requests()[::-1], paired=list(map(_shown, paired)))


async def device_pair_approve(call: Call, params: ByRequest) -> Approved:
    devices, request = _request(call, params)
    _must_hold(call, request.role, request.scopes)
    device = await devices.approve(request)
    devices.resolve(request, "approved")
    return Approved(request_id=request.request_id, device=_shown(device))


async def device_pair_reject(call: Call, params: ByRequest) -> Rejected:
    devices, request = _request(call, params)
    devices.resolve(request, "rejected")
    return Rejected(request_id=request.request_id, device_id=request.device_id)


async def device_pair_remove(call: Call, params: ByDevice) -> Removed:
    devices = call.api.devices
    if params.device_id not in await devices.paired():
        raise ApiError("unknown deviceId. 'clawtrio devices list' shows them.")
    await devices.remove(params.device_id)
    _hang_up(call, params.device_id, None)
    return Removed(device_id=params.device_id)


async def device_token_rotate(call: Call, params: Rotate) -> Rotated:
    devices = call.api.devices
    await devices.paired()
    old = devices.token(params.device_id, params.role)
    scopes = params.scopes or (old.scopes if old else ())
    _must_hold(call, params.role, scopes)
    new = await devices.rotate(params.device_id, params.role, scopes)
    _hang_up(call, params.device_id, params.role)
    return Rotated(
        device_id=params.device_id,
        role=new.role,
        token=new.token,
        scopes=new.scopes,
        rotated_at_ms=new.rotated_at_ms,
    )


async def device_token_revoke(call: Call, params: ByToken) -> Revoked:
    devices = call.api.devices
    await devices.paired()
    revoked_at = await devices.revoke(params.device_id, params.role)
    _hang_up(call, params.device_id, params.role)
    return Revoked(device_id=params.device_id, role=params.role, revoked_at_ms=revoked_at)


def _request(call: Call, params: ByRequest) -> tuple[Devices, PairingRequest]:
    devices = call.api.devices
    for request in devices.requests():
        if request.request_id == params.request_id:
            return devices, request
    raise ApiError("unknown requestId. A request lapses after 5 minutes; connect again to make a new one.")


def _must_hold(call: Call, role: str, scopes: Sequence[str]) -> None:
    if lacking := (entitlements(role, scopes) & OPERATOR) - call.peer.entitlements:
        raise ApiError(f"missing scope: {min(lacking)}")


def _hang_up(call: Call, device_id: str, role: str | None) -> None:
    # A task, so that a caller who revokes its own token is first sent the response.
    async def close() -> None:
        for peer in call.api.peers:
            if peer.device_id == device_id and role in (None, peer.role):
                peer.close(1008, "device token revoked")

    call.api.nursery.start_soon(close)


def _shown(device: Device) -> ShownDevice:
    return ShownDevice(
        **about(device),
        created_at_ms=device.created_at_ms,
        approved_at_ms=device.approved_at_ms,
        tokens=[replace(token, token=None) for token in device.tokens.values()],
    )
