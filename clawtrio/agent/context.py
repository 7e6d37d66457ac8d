"""Decides what of a history goes into a request. Nothing here changes a transcript."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import msgspec
from msgspec.structs import replace

from clawtrio.agent.history import repair
from clawtrio.agent.settings import ContextSettings
from clawtrio.agent.tokens import (
    IMAGE_TOKENS,
    cut_message,
    history_tokens,
    message_tokens,
    text_tokens,
    tool_tokens,
)
from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    ModelInfo,
    Text,
    ToolResultMessage,
    ToolSpec,
    UserMessage,
    any_has_images,
    has_images,
)
from clawtrio.sessions.transcript import Transcript

MIN_HISTORY_TOKENS = 128
_MIN_MESSAGE_TOKENS = 60
# Pictures that the model has seen are sent again from this many turns back, and only this many of them.
RESENT_TURNS = 2
RESENT_PICTURES = 4
# The same limit, for the pictures that tools gave earlier in the running turn.
RESENT_TOOL_PICTURES = 8


class ContextLimits(msgspec.Struct, frozen=True):
    """How a model's context window is divided, in tokens.

    Every share is a fraction of the window, so a small one works as a large one does.
    """

    window: int
    # The system prompt and the tool schemas.
    fixed: int
    # What is left for the history, once the answer has its reserve.
    max_history: int
    # The size of history at which compaction starts.
    compact_at: int

    @property
    def recent(self) -> int:
        """How much a compaction leaves word for word."""
        return min(20_000, self.max_history // 3)

    @property
    def summary(self) -> int:
        """How long a compaction's summary may be."""
        return min(2_000, max(MIN_HISTORY_TOKENS, self.max_history // 4))

    def halved(self, refused: int) -> "ContextLimits":
        """For another try, after the server has refused a history of `refused` tokens."""
        max_history = max(MIN_HISTORY_TOKENS, min(self.max_history, refused) // 2)
        return ContextLimits(
            min(self.window, self.fixed + 2 * max_history), self.fixed, max_history, max_history
        )


def context_limits(
    info: ModelInfo, settings: ContextSettings, system: str = "", tools: tuple[ToolSpec, ...] = ()
) -> ContextLimits:
    window = min(info.context_window, settings.max_tokens or info.context_window)
    fixed = text_tokens(system) + tool_tokens(tools)
    max_history = max(
        window - fixed - min(settings.reserve_tokens, window // 4), window // 8, MIN_HISTORY_TOKENS
    )
    return ContextLimits(
        window, fixed, max_history, max_history - min(settings.flush_margin_tokens, max_history // 10)
    )


def prepare(messages: Sequence[Message], limits: ContextLimits, settings: ContextSettings) -> list[Message]:
    """Repair the history, leave out old pictures, cut huge tool results and clear old ones."""
    history = _with_latest_pictures(repair(messages))
    results = {i: message for i, message in enumerate(history) if isinstance(message, ToolResultMessage)}
    if not results:
        return history
    for index, result in results.items():
        history[index] = cut_message(result, max(_MIN_MESSAGE_TOKENS, limits.max_history // 3))
    if settings.prune:
        sizes = {
            i: message_tokens(history[i]) for i, old in results.items() if _prunable(old.tool_name, settings)
        }
        # Clearing one result a turn would change the prompt's start, and so miss the provider's
        # cache, on every turn. So clearing starts when results fill half of `max_history`,
        # and then frees a quarter of it at a time.
        step = limits.max_history // 4
        to_clear = (sum(sizes.values()) // step - 1) * step
        protected = _start_of_last_answers(history, settings.keep_last_answers)
        for index, size in sizes.items():
            if to_clear <= 0 or index >= protected:
                break
            history[index] = _cleared(history[index], settings)
            to_clear -= size
    return history


def _with_latest_pictures(history: list[Message]) -> list[Message]:
    """The running turn keeps all that the sender sent, and all that the model has not seen yet."""
    if not any_has_images(history):
        return history
    turns_back, is_seen, resent = 0, False, 0
    for index in reversed(range(len(history))):
        message = history[index]
        if isinstance(message, AssistantMessage):
            is_seen = True
            turns_back += not message.tool_calls
        elif has_images(message) and (turns_back or (is_seen and isinstance(message, ToolResultMessage))):
            limit = (
                0 if turns_back > RESENT_TURNS else RESENT_PICTURES if turns_back else RESENT_TOOL_PICTURES
            )
            history[index] = _without_images(message, keep=max(0, limit - resent))
            resent += sum(isinstance(part, Image) for part in message.content)
    return history


def _without_images(message: Message, keep: int = 0, reason: str = "you have seen it before") -> Message:
    """With a note for each picture but the last `keep`."""
    parts = list(message.content)
    for index in reversed(range(len(parts))):
        if isinstance(part := parts[index], Image) and (keep := keep - 1) < 0:
            parts[index] = part.left_out(reason)
    return replace(message, content=tuple(parts))


def fit_history(
    history: list[Message], questions: int, max_history: int, settings: ContextSettings
) -> list[Message]:
    """Make a prepared history fit `max_history` tokens.

    The running turn holds the last `questions` user messages, and is the last part to be shortened.
    """
    users = [index for index, message in enumerate(history) if isinstance(message, UserMessage)]
    start = users[-min(max(1, questions), len(users))]
    past = history[:start]
    past_tokens = history_tokens(past)
    current = _shrink_turn(history[start:], max_history - min(past_tokens, max_history // 3), settings)
    excess = past_tokens + history_tokens(current) - max_history
    for index, message in enumerate(past):
        if excess <= 0 and isinstance(message, UserMessage):
            return past[index:] + current
        excess -= message_tokens(message)
    return current


def _shrink_turn(turn: list[Message], max_history: int, settings: ContextSettings) -> list[Message]:
    """Shorten one turn. It loses, in this order: earlier results, whole earlier steps, pictures, text."""
    turn = list(turn)
    excess = history_tokens(turn) - max_history
    last_step = _start_of_last_answers(turn, 1)
    for index, message in enumerate(turn[:last_step]):
        if excess > 0 and isinstance(message, ToolResultMessage):
            turn[index] = _cleared(message, settings)
            excess -= message_tokens(message) - message_tokens(turn[index])
    # The model repeats steps that it cannot see, so the latest of them keep a share of the tokens.
    steps = history_tokens(message for message in turn[:last_step] if not isinstance(message, UserMessage))
    kept: list[Message] = []
    dropping = False
    for index, message in enumerate(turn):
        if not isinstance(message, ToolResultMessage):
            earlier_step = isinstance(message, AssistantMessage) and index < last_step
            dropping = earlier_step and excess > 0 and steps > max_history // 3
        if dropping:
            excess -= message_tokens(message)
            steps -= message_tokens(message)
        else:
            kept.append(message)
    if history_tokens(kept) > max_history:
        # An album must not crowd out the question about it.
        fitting = max(1, max_history * 2 // 3 // IMAGE_TOKENS)
        kept = [_without_images(each, fitting, "not all fit at once") for each in kept]
    limit, turn = max_history, kept
    while history_tokens(turn) > max_history and limit > _MIN_MESSAGE_TOKENS:
        limit = max(_MIN_MESSAGE_TOKENS, limit * 3 // 4)
        turn = [cut_message(message, limit) for message in kept]
    if history_tokens(turn) > max_history:
        turn = [*map(_without_images, turn[:-1]), turn[-1]]
    return turn


def _start_of_last_answers(history: Sequence[Message], count: int) -> int:
    answers = [index for index, message in enumerate(history) if isinstance(message, AssistantMessage)]
    # The newest results are always shown: the model has not read them yet.
    return answers[-max(1, count)] if len(answers) >= max(1, count) else 0


def _prunable(tool: str, settings: ContextSettings) -> bool:
    def named_in(patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(tool.lower(), pattern.strip().lower()) for pattern in patterns)

    return not named_in(settings.prune_deny) and (not settings.prune_allow or named_in(settings.prune_allow))


def _cleared(result: Message, settings: ContextSettings) -> Message:
    cleared = replace(result, content=(Text(settings.prune_placeholder),))
    return min(result, cleared, key=message_tokens)


def reported_tokens(transcript: Transcript) -> int:
    """The size of the last request and its answer as the server counted it; 0 if that is unknown."""
    for entry in reversed(transcript.entries_since_compaction):
        if isinstance(entry.message, AssistantMessage) and entry.message.usage.prompt_tokens:
            return entry.message.usage.prompt_tokens + entry.message.usage.output
    return 0


class ContextReport(msgspec.Struct, frozen=True):
    """What the next request would hold. Tokens are estimated."""

    window: int
    system: int
    tools: int
    summary: int
    # The messages after the summary, tool results included.
    history: int
    tool_results: int
    # The total at which compaction starts.
    compact_at: int
    message_count: int


def context_report(
    transcript: Transcript,
    info: ModelInfo,
    settings: ContextSettings,
    system: str,
    tools: tuple[ToolSpec, ...] = (),
) -> ContextReport:
    limits = context_limits(info, settings, system, tools)
    history = prepare(transcript.messages, limits, settings)
    summary = message_tokens(history.pop(0)) if transcript.summary else 0
    return ContextReport(
        window=limits.window,
        system=text_tokens(system),
        tools=tool_tokens(tools),
        summary=summary,
        history=history_tokens(history),
        tool_results=history_tokens(m for m in history if isinstance(m, ToolResultMessage)),
        compact_at=limits.fixed + limits.compact_at,
        message_count=len(history),
    )
