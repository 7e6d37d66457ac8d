"""Tells a command from text for the model."""

import re
from typing import get_args

import msgspec
from msgspec.structs import replace

from clawtrio.agent.reply import split_lines
from clawtrio.config import Config, resolve_agent
from clawtrio.conversation import ThinkingLevel
from clawtrio.errors import UserError
from clawtrio.journal.records import STOP_WORD, WAIT_WORD, Command, Work
from clawtrio.providers.choice import allowed_ref
from clawtrio.runtime.turn.small_profile import UNDO_COMMAND

GREETING = "A new session has just started. Greet the user in a sentence or two, and ask what they need."


class Spec(msgspec.Struct, frozen=True):
    """One command, as `/help` and the services' menus list it."""

    summary: str
    aliases: tuple[str, ...] = ()
    # An urgent command is answered at once, beside a running turn.
    urgent: bool = False
    # `/help` lists it only for an owner, and no menu has it.
    for_owners: bool = False


COMMANDS = {
    "new": Spec("Start a new session", ("reset",)),
    "stop": Spec("Stop the running turn and clear the queue", urgent=True),
    "status": Spec("Show the agent, model and session", urgent=True),
    "help": Spec("List the commands", ("commands",), urgent=True),
    "whoami": Spec("Show your sender id", ("id",), urgent=True),
    "model": Spec("Show or switch the model", ("models",)),
    "think": Spec("Set how hard the model thinks", ("thinking", "t")),
    "verbose": Spec("Show tool calls in the chat", ("v",)),
    "usage": Spec("Show token use under replies, or the cost so far"),
    "memory": Spec("Show what is kept about you"),
    "undo": Spec("Take back your last change with a small model"),
    "context": Spec("Show what fills the prompt"),
    "compact": Spec("Summarise the older history"),
    "queue": Spec("Choose what happens to messages during a turn"),
    "activation": Spec("In a group: answer mentions only, or always"),
    "send": Spec("Mute or unmute replies in this session"),
    "elevated": Spec("Let a sandboxed agent run commands on the host", ("elev",)),
    "approve": Spec("Allow or deny a command that waits for approval", urgent=True, for_owners=True),
    "pair": Spec("Approve or reject someone who asks to talk", urgent=True, for_owners=True),
    "link": Spec("Say whether an id on another channel is yours", urgent=True, for_owners=True),
}
# Everyone sees the same menu.
MENU = tuple((name, spec.summary) for name, spec in COMMANDS.items() if not spec.for_owners)

LEVELS: dict[str, tuple[str, ...]] = {
    "think": get_args(ThinkingLevel),
    "verbose": ("off", "on", "full"),
    "elevated": ("off", "on", "ask", "full"),
    "queue": ("collect", "followup", "steer", "steer-backlog", "interrupt"),
}

_NAMES = {alias: name for name, spec in COMMANDS.items() if name != "new" for alias in (name, *spec.aliases)}
_STOP_WORDS = frozenset(("stop", "esc", "abort", "wait", "exit", "interrupt"))
_COMMAND = re.compile(r"/([a-z]+)(?::\s*|\s+|\Z)(.*)", re.IGNORECASE | re.DOTALL)
_INLINE = re.compile(r"(?<!\S)/([a-z]+)(?:: ?| )([a-z-]+)(?!\S) ?", re.IGNORECASE)
_OPTION_FIELDS = {"think": "thinking", "verbose": "verbose", "elevated": "elevated", "queue": "queue_mode"}
_QUEUE_SETTING = re.compile(r"(?:debounce|cap|drop)[:=]", re.IGNORECASE)
_BACKTICKS = re.compile("`+")
_INDENTED_OR_QUOTED = re.compile(r" {4}| {0,3}[\t>]")
_LEADING_MENTION = re.compile(r"\A(?:@\w+|<@!?\w+>)[,:]?\s+")


def interpret(config: Config, work: Work, *, bare_words: bool = True) -> Work:
    """`work` as an authorised sender meant it. An unknown `/word` stays text for the model."""
    text = work.text.strip()
    if work.message and work.message.mentions_bot:
        text = _LEADING_MENTION.sub("", text)
    if bare_words and text.lower() in _STOP_WORDS:
        return replace(work, command=WAIT_WORD if text.lower() == "wait" else STOP_WORD, handling="urgent")
    for trigger in map(str.strip, config.session.reset_triggers):
        if trigger and text[: len(trigger) + 1].lower().rstrip() == trigger.lower():
            first_words = text[len(trigger) :].strip() or GREETING
            return replace(work, text=first_words, options=replace(work.options, new_session=True))
    if "/" not in text or not config.commands.text:
        return work
    found = _COMMAND.fullmatch(text)
    name = _NAMES.get(found[1].lower()) if found else None
    if not (found and name):
        return _with_inline_settings(work)
    if name == "undo":  # It runs a tool, so it is a turn, although no model is called.
        return replace(work, text=UNDO_COMMAND)
    first, *rest = found[2].split(maxsplit=1) or [""]
    if name == "model" and rest:
        try:
            model = allowed_ref(config, resolve_agent(config, work.agent_id), first)
        except UserError:
            return _as_command(work, name, first)  # The command says what is wrong with it.
        return _with_inline_settings(replace(work, text=rest[0], options=replace(work.options, model=model)))
    if first.lower() in LEVELS.get(name, ()) and rest and not _QUEUE_SETTING.match(rest[0]):
        return _with_inline_settings(work)
    return _as_command(work, name, found[2].strip())


def _as_command(work: Work, name: str, argument: str) -> Work:
    return replace(
        work, command=Command(name, argument), handling="urgent" if COMMANDS[name].urgent else "queued"
    )


def _with_inline_settings(work: Work) -> Work:
    """A setting inside a longer message holds for that turn only. In code or a quotation it is only text."""
    chosen: dict[str, str] = {}
    text, kept, position = work.text, [], 0
    start = len(text) - len(text.lstrip())
    for found in _INLINE.finditer(_with_code_masked(text)) if _INLINE.search(text) else ():
        name = _NAMES.get(found[1].lower(), "")
        # Pasted or forwarded text must not be able to ask for more rights.
        if found[2].lower() in LEVELS.get(name, ()) and (name != "elevated" or found.start() == start):
            chosen[_OPTION_FIELDS[name]] = found[2].lower()
            kept.append(text[position : found.start()])
            position = found.end()
    text = "".join([*kept, text[position:]]).strip()
    return replace(work, text=text, options=replace(work.options, **chosen)) if chosen and text else work


def _with_code_masked(text: str) -> str:
    """`text` with NUL for each character of a code block, a code span or a quoted line."""
    text = "".join(
        "\0" * (len(line) - 1) + "\n" if in_fence or _INDENTED_OR_QUOTED.match(line) else line
        for line, in_fence in split_lines(text)
    )
    runs = list(_BACKTICKS.finditer(text))
    # A span ends at the next run of the same length. Knowing the last of each keeps the search linear.
    last_start = {len(run[0]): run.start() for run in runs}
    parts, position, opener = [], 0, None
    for run in runs:
        if opener is None:
            opener = run if run.start() < last_start[len(run[0])] else None
        elif run[0] == opener[0]:
            parts += [text[position : opener.start()], "\0" * (run.end() - opener.start())]
            position, opener = run.end(), None
    return "".join([*parts, text[position:]])
