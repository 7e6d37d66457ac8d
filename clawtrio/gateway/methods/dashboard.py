"""`dashboard.code`: a one-time sign-in code, from which `clawtrio dashboard` makes a link."""

from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.auth.sign_in_codes import CODE_MINUTES
from clawtrio.protocol import Params, Shape


class SignInCode(Shape, frozen=True, kw_only=True):
    code: str
    valid_minutes: int
    # What the gateway listens on.
    hosts: list[str]
    port: int


async def dashboard_code(call: ApiCall, params: Params) -> SignInCode:
    if not call.config.gateway.control_ui.enabled:
        raise UserError("The dashboard is off. Run: clawtrio config set gateway.controlUi.enabled true")
    code = call.api.sign_in_codes.issue()
    return SignInCode(code=code, valid_minutes=CODE_MINUTES, hosts=call.api.hosts, port=call.api.port)
