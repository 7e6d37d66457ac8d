"""Decides on a `connect` request. The messages are those that Clawdbot's clients look for."""

import logging

import msgspec
import trio

from clawtrio.clock import now_ms
from clawtrio.gateway.auth import signature
from clawtrio.gateway.auth.browsers import admit_browser
from clawtrio.gateway.auth.devices import Devices, Token
from clawtrio.gateway.auth.hello import Connect, DeviceProof
from clawtrio.gateway.auth.logins import Logins, same_secret
from clawtrio.gateway.source import Source
from clawtrio.gateway.state import Gateway
from clawtrio.protocol import PROTOCOL, ApiError, Request

log = logging.getLogger(__name__)

MAX_SKEW_MS = 10 * 60_000
CONTROL_UI = "clawdbot-control-ui"


class WrongProtocol(ApiError):
    pass


def read_connect(request: Request) -> Connect:
    if request.method != "connect":
        raise ApiError("invalid handshake: first request must be connect")
    try:
        connect = msgspec.json.decode(request.params, type=Connect)
    except msgspec.DecodeError as error:
        raise ApiError(f"invalid connect params: {error}") from None
    if not connect.min_protocol <= PROTOCOL <= connect.max_protocol:
        raise WrongProtocol("protocol mismatch", details={"expectedProtocol": PROTOCOL})
    if connect.role not in ("operator", "node"):
        raise ApiError("invalid role")
    return connect


async def admit(gateway: Gateway, connect: Connect, source: Source, nonce: str) -> Token | None:
    """Raises ApiError. A client with a device gets its token."""
    if not (device := connect.device):
        if browser_id := connect.device_id:
            return await admit_browser(gateway, connect, browser_id, source)
        if connect.client.id == CONTROL_UI:
            raise ApiError("control ui requires HTTPS or localhost (secure context)")
        if connect.role == "node" or not (source.local and (connect.auth.token or connect.auth.password)):
            raise ApiError("device identity required", "NOT_PAIRED")
        _check_secret(gateway, connect, source)
        return None

    await _check_proof(connect, device, source, nonce)
    devices = gateway.shared(Devices)
    await devices.paired()
    held = devices.token(device.id, connect.role)
    if held and not held.covers(connect.granted_scopes):
        held = None
    if held and same_secret(connect.auth.token, held.token):
        return held
    _check_secret(gateway, connect, source)
    if held:
        return held
    request = devices.describe(connect, device, source)
    if source.local:
        return (await devices.approve(request)).tokens[connect.role]
    waiting = devices.ask(request)
    if waiting is request:
        log.warning(
            "A device at %s asks to be paired as %s. To let it in: clawtrio devices approve %s",
            source.address,
            connect.role,
            request.request_id,
        )
    raise ApiError("pairing required", "NOT_PAIRED", details={"requestId": waiting.request_id})


async def _check_proof(connect: Connect, device: DeviceProof, source: Source, nonce: str) -> None:
    if device.id != signature.device_id(signature.raw_key(device.public_key)):
        raise ApiError("device identity mismatch")
    if abs(now_ms() - device.signed_at) > MAX_SKEW_MS:
        raise ApiError("device signature expired")
    if not (device.nonce or source.local):
        raise ApiError("device nonce required")
    if device.nonce not in (None, nonce):
        raise ApiError("device nonce mismatch")
    if not await trio.to_thread.run_sync(signature.verifies, connect, device):
        raise ApiError("device signature invalid")


def _check_secret(gateway: Gateway, connect: Connect, source: Source) -> None:
    logins, secret = gateway.shared(Logins), gateway.secret
    if seconds := logins.wait_seconds(source):
        raise ApiError(
            f"unauthorized: too many failed logins (wait {seconds} s)", retry_after_ms=seconds * 1000
        )
    given = [each for each in (connect.auth.token, connect.auth.password) if each]
    if not any(same_secret(each, secret.value) for each in given):
        if given:
            logins.failed(source)
        problem = "mismatch" if given else "missing"
        raise ApiError(f"unauthorized: gateway {secret.mode} {problem} (provide gateway auth {secret.mode})")
