"""`setup.*`: what is set up now, and the wizard's steps for a model or a chat account."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal

import msgspec
import trio

from clawtrio.automation.times import zone_of
from clawtrio.config import default_agent_id
from clawtrio.config.channel_type import channel_type
from clawtrio.config.editing.edit import editing
from clawtrio.config.people import is_time_zone
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.health import channel_states, recent_sessions
from clawtrio.gateway.setup_dialogue import SetupProgress
from clawtrio.people.changes import checked_zone
from clawtrio.ports import ModelError
from clawtrio.protocol import Name, Ok, Params, Shape
from clawtrio.providers.catalog import EMBEDDED
from clawtrio.providers.notices import limits
from clawtrio.wizard.account import channels_set_up, replace_credentials, set_up_account

WAIT_SECONDS = 25
MAX_ANSWER = 8192


class SetupStatusParams(Params, frozen=True, kw_only=True):
    # The caller's own.
    timezone: Name | None = None


class SetupStartParams(Params, frozen=True, kw_only=True):
    topic: Literal["model", "account", "token"]
    # Whose token is replaced.
    channel: Name | None = None
    account_id: Name | None = None


class TimezoneParams(Params, frozen=True, kw_only=True):
    timezone: Name


class SetupWaitParams(Params, frozen=True, kw_only=True):
    # The one on the caller's screen, or "" for no dialogue. Without it, the answer comes at once.
    revision: str | None = None


class SetupAnswerParams(Params, frozen=True, kw_only=True):
    step_id: Name
    value: Annotated[str, msgspec.Meta(max_length=MAX_ANSWER)]


class SetupCloseParams(Params, frozen=True, kw_only=True):
    id: Name


class SetupDialogue(Shape, frozen=True, kw_only=True):
    dialogue: SetupProgress | None


class ModelInUse(Shape, frozen=True, kw_only=True):
    ref: str
    # Why it is this one, and what it cannot do.
    remarks: list[str]


class AccountInUse(Shape, frozen=True, kw_only=True):
    name: str
    channel: str
    account_id: str
    is_connected: bool
    may_replace_token: bool
    state: str
    problem: str | None


class SetupStatus(Shape, frozen=True, kw_only=True):
    # The default agent's model. Without one, `model_problem` says why.
    model: ModelInUse | None
    model_problem: str | None
    accounts: list[AccountInUse]
    owner: str | None
    timezone: str
    # The caller's zone, while the config names none and this machine's clock shows another time.
    offered_timezone: str | None
    # Whether the dashboard opens on Setup, and else what the chat says of it.
    opens_first: bool
    pointer: str | None


async def setup_status(call: ApiCall, params: SetupStatusParams) -> SetupStatus:
    snapshot = call.snapshot
    agent_id, model, problem, is_stand_in = default_agent_id(snapshot.config), None, None, False
    try:
        info, choice = (
            (await snapshot.models.for_agent(agent_id)).info,
            await snapshot.models.choice(agent_id),
        )
        model = ModelInUse(ref=info.ref, remarks=[f"It answers because {choice.reason}.", *limits(info)])
        is_stand_in = choice.basis == "embedded"
    except ModelError as error:
        problem = str(error)
    channels = channels_set_up(snapshot.config)
    accounts = [
        AccountInUse(
            name=f"{channel_type(channel).label} · {each.account_id}",
            channel=channel,
            account_id=each.account_id,
            is_connected=each.running,
            may_replace_token=_has_token(channel) and not each.running,
            state=each.state,
            problem=each.last_error,
        )
        for channel, state in channel_states(call.gateway).items()
        if channel in channels
        for each in state.accounts.values()
    ]
    sessions = await call.gateway.queue.read(recent_sessions, snapshot.agents, 0)
    # Whoever has chatted without a chat account may not want one, and is no longer asked.
    lacks_account = not accounts and not any(count for count, _ in sessions.values())
    owner = (await trio.to_thread.run_sync(snapshot.roster.refresh)).owner
    zone = snapshot.config.agents.defaults.user_timezone
    offered = None if zone else await trio.to_thread.run_sync(_if_unlike_the_hosts, params.timezone)
    return SetupStatus(
        model=model,
        model_problem=problem,
        accounts=accounts,
        owner=owner.name if owner else None,
        timezone=zone or f"This machine's, {datetime.now().astimezone().tzname()}",
        offered_timezone=offered,
        opens_first=not model or (lacks_account and not model.ref.startswith(f"{EMBEDDED}/")),
        pointer=_pointer(model is not None, is_stand_in, lacks_account, offered),
    )


def _has_token(channel: str) -> bool:
    return bool((wizard := channel_type(channel).wizard) and wizard.questions)


def _if_unlike_the_hosts(zone: str | None) -> str | None:
    if not (zone and is_time_zone(zone)):
        return None
    now = datetime.now().astimezone()
    return zone if now.astimezone(zone_of(zone)).utcoffset() != now.utcoffset() else None


def _pointer(has_model: bool, is_stand_in: bool, lacks_account: bool, offered_zone: str | None) -> str | None:
    if not has_model:
        return "No model can answer yet."
    if offered_zone:
        return f"Reminders do not use this browser's time zone, {offered_zone}."
    if is_stand_in:
        more = ", and a chat app" if lacks_account else ""
        return f"The small embedded model answers here. You can add a better one{more}."
    return "You can also reach the assistant from a chat app." if lacks_account else None


async def setup_start(call: ApiCall, params: SetupStartParams) -> SetupDialogue:
    if params.topic == "model":
        from clawtrio.wizard.model import set_up_model

        call.api.setup.start("Choose a model", set_up_model)
    elif params.topic == "account":
        call.api.setup.start("Add a chat account", set_up_account)
    else:
        wanted = (params.channel, params.account_id)
        listed = (await setup_status(call, SetupStatusParams())).accounts
        account = next((each for each in listed if (each.channel, each.account_id) == wanted), None)
        # Trying a token would disturb an account that is connected.
        if not (account and account.may_replace_token):
            raise UserError("Give the channel and accountId of an account whose token does not connect.")
        steps = partial(replace_credentials, account.channel, account.account_id)
        call.api.setup.start(f"Replace the token of {account.name}", steps)
    return SetupDialogue(dialogue=call.api.setup.progress)


async def setup_timezone(call: ApiCall, params: TimezoneParams) -> Ok:
    def save() -> None:
        with editing() as draft:
            draft.set(("agents", "defaults", "userTimezone"), checked_zone(params.timezone))

    await trio.to_thread.run_sync(save)
    await call.gateway.use_saved_config()
    return Ok(ok=True)


async def setup_wait(call: ApiCall, params: SetupWaitParams) -> SetupDialogue:
    if params.revision is not None:
        with call.while_connected(), trio.move_on_after(WAIT_SECONDS):
            await call.api.setup.wait(params.revision)
    return SetupDialogue(dialogue=call.api.setup.progress)


async def setup_answer(call: ApiCall, params: SetupAnswerParams) -> SetupDialogue:
    call.api.setup.answer(params.step_id, params.value)
    return SetupDialogue(dialogue=call.api.setup.progress)


async def setup_close(call: ApiCall, params: SetupCloseParams) -> SetupDialogue:
    await call.api.setup.close(params.id)
    return SetupDialogue(dialogue=call.api.setup.progress)
