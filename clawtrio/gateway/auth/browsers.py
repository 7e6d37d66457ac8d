"""Admits the dashboard: a one-time code makes the browser a paired device, and its token serves from then on.

A browser signs nothing, because a page on a plain-HTTP home network has no WebCrypto to sign with.
"""

import logging

from clawtrio.clock import now_ms
from clawtrio.gateway.auth.devices import Devices, PairingRequest, Token
from clawtrio.gateway.auth.hello import Connect
from clawtrio.gateway.auth.logins import Logins, same_secret
from clawtrio.gateway.auth.sign_in_codes import CODE_MINUTES, SignInCodes
from clawtrio.gateway.source import Source
from clawtrio.gateway.state import Gateway
from clawtrio.protocol import ApiError

log = logging.getLogger(__name__)

_REALM = "dashboard"


async def admit_browser(gateway: Gateway, connect: Connect, device_id: str, source: Source) -> Token:
    """`auth.token` is the browser's token, and `auth.password` a code. Raises ApiError."""
    if not gateway.config.gateway.control_ui.enabled:
        raise ApiError("The dashboard is off. Set gateway.controlUi.enabled to true.", "UNAVAILABLE")
    devices, logins = gateway.shared(Devices), gateway.shared(Logins)
    await devices.paired()
    held, code = devices.token(device_id, connect.role), connect.auth.password
    if held and held.covers(connect.granted_scopes) and same_secret(connect.auth.token, held.token):
        # A link that was opened is spent, even by a browser that did not need it.
        gateway.shared(SignInCodes).redeem(code or "")
        return held
    if seconds := logins.wait_seconds(source, _REALM):
        raise ApiError(f"Too many wrong codes. Wait {seconds} s.", retry_after_ms=seconds * 1000)
    if not (code and gateway.shared(SignInCodes).redeem(code)):
        logins.failed(source, _REALM)
        used = f"This code is wrong, used, older than {CODE_MINUTES} minutes, or from before a restart."
        raise ApiError(used if code else "This browser has been signed out.", "NOT_PAIRED")
    request = PairingRequest(
        request_id="",
        device_id=device_id,
        public_key="",
        display_name=connect.client.display_name,
        platform=connect.client.platform,
        client_id=connect.client.id,
        client_mode=connect.client.mode,
        role=connect.role,
        scopes=connect.granted_scopes,
        remote_ip=source.address,
        silent=True,
        is_repair=held is not None,
        ts=now_ms(),
    )
    device = await devices.approve(request)
    log.info("A browser at %s has signed in to the dashboard", source.address)
    return device.tokens[connect.role]
