"""The API's client, for commands. It blocks, and imports no Trio, so that a command starts quickly."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from clawtrio import __version__
from clawtrio.config import Config, required
from clawtrio.errors import UserError
from clawtrio.gateway.addresses import configured_port, port_path
from clawtrio.gateway.auth.secret import find_secret
from clawtrio.gateway.client.json_socket import JsonSocket, NotRunning
from clawtrio.protocol import PROTOCOL, ApiError

__all__ = ["Client", "NotRunning", "call", "connect"]

DEFAULT_SECONDS = 30


class Client:
    """Sends requests to a gateway and waits for their responses. `connect` makes one."""

    def __init__(self, socket: JsonSocket) -> None:
        self.socket = socket
        # Gets the name and the payload of each event that arrives while a response is awaited.
        self.on_event: Callable[[str, Any], None] = lambda name, payload: None
        self.hello: Any = None
        self._ids = map(str, itertools.count(1))

    def call(self, method: str, params: object = None, *, timeout: float | None = DEFAULT_SECONDS) -> Any:
        """The payload of the first response. A refusal is an ApiError."""
        return self.response(self.request(method, params), timeout=timeout)

    def request(self, method: str, params: object = None) -> str:
        request_id = next(self._ids)
        self.socket.send({"type": "req", "id": request_id, "method": method, "params": params or {}})
        return request_id

    def response(self, request_id: str, *, timeout: float | None = DEFAULT_SECONDS) -> Any:
        deadline = None if timeout is None else time.monotonic() + timeout
        while (frame := self.receive(deadline and deadline - time.monotonic())).get("id") != request_id:
            pass
        return self.payload_of(frame)

    @staticmethod
    def payload_of(frame: Any) -> Any:
        if not frame["ok"]:
            error = frame["error"]
            raise ApiError(
                error["message"],
                error["code"],
                details=error.get("details"),
                retry_after_ms=error.get("retryAfterMs"),
                payload=frame.get("payload"),
            )
        return frame.get("payload")

    def receive(self, timeout: float | None = DEFAULT_SECONDS) -> Any:
        frame = self.socket.receive(timeout)
        if frame.get("type") == "event":
            self.on_event(frame["event"], frame.get("payload"))
        return frame


def connect_params(auth: dict[str, str]) -> dict[str, Any]:
    return {
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "client": {"id": "cli", "version": __version__, "platform": sys.platform, "mode": "cli"},
        "role": "operator",
        "scopes": ["operator.admin"],
        "auth": auth,
    }


@contextlib.contextmanager
def connect(
    config: Config, *, url: str | None = None, token: str | None = None, caps: Sequence[str] = ()
) -> Iterator[Client]:
    """Log in to this state directory's gateway, or to the config's remote one. Raises NotRunning."""
    remote = config.gateway.remote
    shared_secret = token or config.environment.get("CLAWDBOT_GATEWAY_TOKEN", "").strip()
    if url is None and config.gateway.mode == "remote":
        if not remote.url:
            raise UserError("gateway.mode is 'remote', but gateway.remote.url is not set. Set it.")
        url = required(remote.url)
        shared_secret = shared_secret or required(remote.token or remote.password or "")
    with contextlib.closing(
        JsonSocket(url or f"ws://127.0.0.1:{_local_port(config)}", DEFAULT_SECONDS)
    ) as socket:
        client = Client(socket)
        nonce = client.receive().get("payload", {}).get("nonce")
        auth = {"token": shared_secret}
        # The local secret is sent too, as either may be the right one, but never to another address.
        if url is None and not token and (secret := find_secret(config)):
            auth["password"] = secret.value
        params = {**connect_params(auth), "caps": list(caps)}
        if url:
            params["device"] = _prove(config, params, nonce)
        try:
            client.hello = client.call("connect", params)
        except ApiError as error:
            raise _with_hint(error) from None
        yield client


def call(
    config: Config, method: str, params: object = None, *, timeout: float | None = DEFAULT_SECONDS
) -> Any:
    with connect(config) as client:
        return client.call(method, params, timeout=timeout)


def call_local(
    config: Config, method: str, params: object = None, *, timeout: float | None = DEFAULT_SECONDS
) -> Any:
    """Call the gateway that owns this state, even where the config points commands at a remote one."""
    local = replace(config, gateway=replace(config.gateway, mode="local"))
    return call(local, method, params, timeout=timeout)


def _prove(config: Config, params: dict[str, Any], nonce: str) -> object:
    from clawtrio.gateway.auth.connect import ConnectParams
    from clawtrio.gateway.auth.signature import prove

    return prove(
        msgspec.convert(params, ConnectParams), nonce, config.paths.state_dir / "identity" / "device.json"
    )


def _with_hint(error: ApiError) -> ApiError:
    failure = error.failure
    if failure.message == "pairing required":
        hint = f"On the gateway's machine, run: clawtrio devices approve {failure.details['requestId']}"
    elif failure.message.startswith(("unauthorized: gateway", "device identity required")):
        hint = "Put its secret in CLAWDBOT_GATEWAY_TOKEN or, if gateway.auth has changed, restart it."
    else:
        return error
    return ApiError(f"{failure.message.partition(' (')[0]}. {hint}", failure.code, details=failure.details)


def _local_port(config: Config) -> int:
    try:
        return int(port_path(config).read_text())
    except (OSError, ValueError):
        return configured_port(config)
