"""Where a command runs, and whether it may run there unasked."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, get_args

import msgspec
import trio

from clawtrio.config.schema.tools import Exec
from clawtrio.messages import NO, YES, Choice
from clawtrio.tools.exec.approvals import TIMEOUT_SECONDS, Approval, Approvals, Decision, Request
from clawtrio.tools.exec.approvals_file import Ask, Rules, Security
from clawtrio.tools.exec.elevated import elevation_refusal
from clawtrio.tools.policy import agent_tools
from clawtrio.tools.tool import Context, ToolError

if TYPE_CHECKING:
    from clawtrio.tools.exec.allowlist import Review

Host = Literal["sandbox", "gateway", "node"]

MAX_QUESTION_CHARS = 8000
# Variables that a listed program may be given. Any other might make it load or start something else.
INERT_VARIABLES = frozenset({"TZ", "LANG", "LC_ALL", "NO_COLOR", "COLUMNS"})


class Target(msgspec.Struct, frozen=True):
    """Where a command runs."""

    host: Host
    # With "full", no approval is asked for.
    elevated: Literal["ask", "full"] | None = None
    # The node, as the question names it. Safe in Markdown.
    node: str | None = None
    # Under bubblewrap, as the commands of everyone but an owner are.
    confined: bool = False
    # Why it is not confined, although it should be. It then runs only if an owner approves it.
    not_confined: str | None = None


class Command(msgspec.Struct, frozen=True, kw_only=True):
    """What the model asked to have run."""

    text: str
    cwd: str | None
    env: Mapping[str, str]
    security: Security | None = None
    ask: Ask | None = None


class Permit(msgspec.Struct, frozen=True):
    """Permission to run a command."""

    # The text to run, which for an allowlisted command names its programs in full.
    text: str
    decision: Decision | None = None


def exec_settings(context: Context) -> Exec:
    """The session's own settings, then its agent's, then the common ones."""
    settings = context.config.tools.exec
    for over in (agent_tools(context.config, context.caller.agent_id).exec, context.session_exec):
        given = {key: value for key, value in msgspec.structs.asdict(over).items() if value is not None}
        settings = msgspec.structs.replace(settings, **given)
    return settings


def choose_target(context: Context, settings: Exec, elevated: bool | None) -> Target:
    """A command leaves its sandbox or its confinement only by being elevated, whatever `host` says."""
    level, is_owner = context.caller.elevated, context.caller.seat.is_owner
    if settings.host == "node" and not (is_owner or context.place.sandboxed):
        if refusal := elevation_refusal(context.config, context.caller):
            raise ToolError(f"Commands go to a node, which needs an owner or an elevated sender. {refusal}")
        return Target("node")
    granted: Literal["ask", "full"] | None = None
    if elevated or (elevated is None and level in ("on", "ask", "full")):
        refusal = "/elevated is off." if level == "off" else elevation_refusal(context.config, context.caller)
        if refusal is None:
            granted = "full" if level == "full" else "ask"
        elif elevated and (context.place.sandboxed or not is_owner):
            raise ToolError(
                f"This command cannot be elevated. {refusal} Without `elevated` it runs sandboxed."
            )
    if context.place.sandboxed:
        return Target("gateway", granted) if granted else Target("sandbox")
    if settings.host == "sandbox":
        raise ToolError(
            'tools.exec.host is "sandbox", but this session has none. '
            "The owner can switch on sandbox.mode, or remove tools.exec.host to run commands on the host."
        )
    if not is_owner:
        return Target("gateway", granted, confined=not granted)
    return Target(settings.host or "gateway", "full" if granted == "full" else None)


def without_confinement(context: Context, problem: str) -> Target:
    """Where a command goes that cannot be confined. Raises ToolError for a guest's."""
    if context.caller.seat.role == "guest":
        raise ToolError(
            "A guest's commands run only confined, and that does not work here. "
            "The owner can see why with 'clawtrio doctor'."
        )
    return Target("gateway", not_confined=problem)


def strictness(settings: Exec, rules: Rules, target: Target, command: Command) -> tuple[Security, Ask]:
    """The strictest of the config, the approvals file and the model's own arguments."""
    guarded = settings.host or target.elevated or {settings.ask, rules.ask} & {"on-miss", "always"}
    securities = {settings.security or ("allowlist" if guarded else "full"), rules.security}
    asks = {settings.ask or "on-miss", rules.ask}
    if target.elevated == "full":
        securities, asks = securities & {"deny"} or {"full"}, {"off"}
    return (
        next(each for each in get_args(Security) if each in securities or each == command.security),
        next(each for each in reversed(get_args(Ask)) if each in asks or each == command.ask),
    )


async def permit(
    context: Context, approvals: Approvals, settings: Exec, target: Target, command: Command, search_path: str
) -> Permit:
    """Raises ToolError unless the command may run. A sandbox needs no permit."""
    if target.host == "sandbox":
        return Permit(command.text)
    caller = context.caller
    rules = await approvals.file.rules_for(caller.agent_id)
    security, ask = strictness(settings, rules, target, command)
    if security == "deny":
        raise ToolError('Commands outside a sandbox are switched off: security is "deny".')
    review = None
    if security == "allowlist" and target.host == "gateway" and INERT_VARIABLES.issuperset(command.env):
        from clawtrio.tools.exec.allowlist import FILTERS, Allowlist

        safe_bins = FILTERS if settings.safe_bins is None else settings.safe_bins
        allowlist = Allowlist(rules.patterns, {name.strip() for name in safe_bins}, context.config.paths.home)
        review = await trio.to_thread.run_sync(
            allowlist.review, command.text, command.cwd or "/", search_path
        )
    passes = security == "full" or (review is not None and not review.unlisted)
    if passes and ask != "always" and not target.not_confined:
        return Permit(review.command if review else command.text)
    if ask == "off" and not passes:
        raise ToolError(_allowlist_miss(review))

    # The allowlist also serves the owner's commands, so nobody else's may add to it.
    unlisted = review.unlisted if review and caller.seat.is_owner else ()
    request = Request(
        command=" ".join(
            [*(f"{name}={shlex.quote(value)}" for name, value in command.env.items()), command.text]
        ),
        cwd=command.cwd,
        host=target.host,
        security=security,
        ask=ask,
        agent_id=caller.agent_id,
        resolved_path=unlisted[0] if unlisted else None,
        session_key=caller.session_key,
    )
    decision = await ask_owner(context, approvals, request, lambda asked: _question(asked, unlisted, target))
    if decision == "allow-always" and unlisted:
        await approvals.file.allow(caller.agent_id, unlisted)
    return Permit(command.text, decision if caller.seat.is_owner else "allow-once")


async def ask_owner(
    context: Context, approvals: Approvals, request: Request, question_for: Callable[[Approval], str]
) -> Decision:
    """Raises ToolError unless an owner allows the command or tool call."""
    caller, subject = context.caller, "call" if request.tool else "command"
    chat = caller.approver
    if not (caller.seat.is_owner or chat):
        raise ToolError(f"This {subject} needs an owner's approval, and no owner has a chat to be asked in.")
    if len(request.command) > MAX_QUESTION_CHARS:
        raise ToolError(f"This needs approval, and is over {MAX_QUESTION_CHARS} characters. Shorten it.")

    async def announce(approval: Approval) -> None:
        question = question_for(approval)
        if chat != caller.address:
            person = None if caller.seat.is_owner else caller.seat.person
            who = f"`{person.name.replace('`', '')}`" if person else "Another session"
            session = f"The session is:\n\n{fenced(caller.session_key)}"
            question = f"{who} needs your approval. {question}\n\n{session}"
            if caller.origin == "chat":
                await context.conversations.say(caller, "That needs my owner's approval, so I have asked.")
        choices = (
            Choice("Allow once", f"/approve {approval.id} allow-once", "👍", YES),
            Choice("Deny", f"/approve {approval.id} deny", "👎", NO),
        )
        await context.conversations.say(msgspec.structs.replace(caller, address=chat), question, choices)

    async with context.conversations.waiting(caller):
        decision = await approvals.ask(request, TIMEOUT_SECONDS, announce=announce, chat=chat)
    if decision is None:
        raise ToolError(f"Nobody approved the {subject} within {TIMEOUT_SECONDS} s, so it did not run.")
    if decision not in ("allow-once", "allow-always"):
        raise ToolError(f"The owner denied the {subject}. Do not try it another way.")
    return decision


def _allowlist_miss(review: "Review | None") -> str:
    if review:
        return f"Not on the allowlist in exec-approvals.json: {', '.join(review.unlisted)}."
    return (
        "Only installed, allowlisted programs may run, joined by |, &&, || or ;. That rules out "
        "redirections, $, backticks, line breaks, env and shell builtins (use workdir for cd)."
    )


def _question(approval: Approval, unlisted: tuple[str, ...], target: Target) -> str:
    request = approval.request
    where = f"the node {target.node}" if target.node else "the gateway's machine"
    where += ", confined" if target.confined else ""
    folder = f"cd {shlex.quote(request.cwd)}\n" if request.cwd else ""
    text = f"May I run this on {where}?\n\n{fenced(folder + request.command)}\n\n{how_to_answer(approval)}"
    if target.not_confined:
        text += (
            f"\n\nIt could do all that you can, since it cannot be confined:\n\n{fenced(target.not_confined)}"
        )
    if unlisted:
        text += f"\n\n`allow-always` would allow every later use of:\n\n{fenced(' '.join(unlisted))}"
    return text


def how_to_answer(approval: Approval) -> str:
    command = f"/approve {approval.id}"
    return f"Within {TIMEOUT_SECONDS} s, answer yes or no, or `{command} allow-once` or `{command} deny`."


def fenced(text: str) -> str:
    """`text` in a Markdown code block that it cannot end, with invisible characters escaped."""
    shown = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
    return f"{fence}\n{shown}\n{fence}"
