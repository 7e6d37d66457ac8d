"""`doctor.check` and `doctor.live`. The live check uses the gateway's own keys, and its open accounts."""

import sys
from functools import partial

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.parts import Gateway
from clawtrio.live_check.accounts import AccountTrial, Sender
from clawtrio.live_check.report import LiveCheck
from clawtrio.live_check.run import check_live
from clawtrio.messages import Address
from clawtrio.ports import SendFailed
from clawtrio.protocol import Params

_LOOK_AGAIN_SECONDS = 0.2
CHECK_SECONDS = 120
# Each check is a process about as large as the gateway.
_checking = trio.Lock()


class Finding(msgspec.Struct, frozen=True):
    level: str
    area: str
    message: str


class Findings(msgspec.Struct, frozen=True):
    ok: bool
    findings: list[Finding]


async def doctor_check(call: ApiCall, params: Params) -> Findings:
    """Run `clawtrio doctor` itself, whose checks block and load much that the gateway never needs."""
    command = [sys.executable, "-P", "-m", "clawtrio", "doctor", "--json"]
    try:
        with call.while_connected(), trio.fail_after(CHECK_SECONDS):
            async with _checking:
                done = await trio.run_process(command, capture_stdout=True, capture_stderr=True, check=False)
            return jsonio.decode(done.stdout, Findings)
    except (trio.TooSlowError, OSError, ValueError):
        raise UserError("The check did not finish. `clawtrio doctor`, in a terminal, shows why.") from None


async def doctor_live(call: ApiCall, params: Params) -> LiveCheck:
    async def try_account(trial: AccountTrial) -> None:
        await trial.run(partial(_connected, call.gateway, trial.chat))

    with call.while_connected():
        return await check_live(call.snapshot, try_account, through_gateway=True)


async def _connected(gateway: Gateway, chat: Address) -> Sender:
    while True:
        for status in gateway.accounts.statuses():
            if (status.channel, status.account_id) != (chat.channel, chat.account_id):
                continue
            if status.health.state in ("retrying", "parked"):
                raise SendFailed(status.health.last_error or "It is not connected.")
            if status.health.state == "running" and (worker := gateway.workers.of(chat)):
                return worker
        await trio.sleep(_LOOK_AGAIN_SECONDS)
