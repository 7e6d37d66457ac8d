"""The answer to an admitted `connect`."""

import platform

from clawtrio import __version__
from clawtrio.config import default_agent_id
from clawtrio.gateway.api import Api
from clawtrio.gateway.auth.devices import Token
from clawtrio.gateway.auth.scopes import ADMIN, EVENTS, READ
from clawtrio.gateway.connections.connection import MAX_BUFFERED_BYTES, Peer
from clawtrio.gateway.connections.presence import TICK_SECONDS
from clawtrio.gateway.health import health_of
from clawtrio.gateway.methods.table import SCOPES
from clawtrio.protocol import PROTOCOL, ApiError
from clawtrio.routing import canonical_key
from clawtrio.session_key import SessionKey


async def welcome(api: Api, peer: Peer, request_id: str, token: Token | None) -> None:
    """Make the client one of the gateway's. It is shown only what its scopes would let it ask for."""
    reads = READ in peer.entitlements
    health: object = await health_of(api.gateway) if reads else {}
    if peer.device_id and token != api.devices.token(peer.device_id, peer.role):
        raise ApiError("unauthorized: the device token has just changed")

    config, presence = api.gateway.config, api.presence
    main = SessionKey.parse(canonical_key(config, "main"))
    snapshot: dict[str, object] = {
        "presence": presence.entries(peer) if reads else [],
        "health": health,
        "stateVersion": presence.versions,
        "uptimeMs": api.gateway.uptime_ms,
        "sessionDefaults": {
            "defaultAgentId": default_agent_id(config),
            "mainKey": main.name,
            "mainSessionKey": main.text,
            "scope": "per-sender",
        },
    }
    if ADMIN in peer.entitlements:
        snapshot |= {"configPath": str(config.paths.config_file), "stateDir": str(config.paths.state_dir)}
    hello = {
        "type": "hello-ok",
        "protocol": PROTOCOL,
        "server": {"version": __version__, "host": platform.node(), "connId": peer.id},
        "features": {"methods": list(SCOPES), "events": ["connect.challenge", *EVENTS]},
        "snapshot": snapshot,
        "policy": {
            "maxPayload": peer.max_frame_bytes,
            "maxBufferedBytes": MAX_BUFFERED_BYTES,
            "tickIntervalMs": TICK_SECONDS * 1000,
        },
    }
    if token:
        hello["auth"] = {
            "deviceToken": token.token,
            "role": token.role,
            "scopes": token.scopes,
            "issuedAtMs": token.rotated_at_ms or token.created_at_ms,
        }
    peer.respond(request_id, hello)
    presence.join(peer)
