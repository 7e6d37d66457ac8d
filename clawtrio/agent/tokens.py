"""Sizes in tokens, estimated without a tokenizer, and texts cut to a size."""

from collections.abc import Iterable

from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.conversation import Image, Message, Text, Thinking, ToolCall, ToolSpec

IMAGE_TOKENS = 1200
_MESSAGE_TOKENS = 5


def text_tokens(text: str) -> int:
    """Four ASCII characters count as one token, and so does one Chinese character."""
    if text.isascii():
        return (len(text) + 3) // 4
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return (2 * len(text) + 3 * extra_bytes + 7) // 8


def message_tokens(message: Message) -> int:
    return history_tokens((message,))


def history_tokens(messages: Iterable[Message]) -> int:
    tokens = 0
    for message in messages:
        tokens += _MESSAGE_TOKENS
        for part in message.content:
            if isinstance(part, Text):
                tokens += text_tokens(part.text)
            elif isinstance(part, Image):
                tokens += IMAGE_TOKENS
            elif isinstance(part, Thinking):
                tokens += text_tokens(part.thinking)
            else:
                tokens += 2 * _MESSAGE_TOKENS + len(jsonio.dumps(part.arguments)) // 4
    return tokens


def tool_tokens(specs: tuple[ToolSpec, ...]) -> int:
    return sum([len(spec.json) + 1 for spec in specs]) // 4


def cut_text(text: str, max_tokens: int) -> str:
    """Keep its start and its end, and say how much is missing."""
    tokens = text_tokens(text)
    if tokens <= max_tokens:
        return text
    keep, max_history = len(text), max(0, max_tokens - 12)
    head = tail = ""
    # The ends may take more tokens to the character than the whole does.
    while tokens > max_history:
        keep = keep * max_history // tokens
        head, tail = text[: keep - keep // 4], text[len(text) - keep // 4 :]
        tokens = text_tokens(head + tail)
    return f"{head}\n[... {len(text) - keep} characters cut to fit ...]\n{tail}"


def cut_message(message: Message, max_tokens: int) -> Message:
    """Shorten its texts and tool arguments. Images stay, as does thinking, which is signed."""
    if message_tokens(message) <= max_tokens:
        return message
    sizes = [text_tokens(part.text) if isinstance(part, Text) else 0 for part in message.content]
    total = max(1, sum(sizes))
    parts: list[Text | Image | Thinking | ToolCall] = list(message.content)
    for index, part in enumerate(parts):
        if isinstance(part, Text):
            parts[index] = Text(cut_text(part.text, max(24, max_tokens * sizes[index] // total)))
        elif isinstance(part, ToolCall):
            arguments = {
                name: cut_text(value, max_tokens) if isinstance(value, str) else value
                for name, value in part.arguments.items()
            }
            parts[index] = replace(part, arguments=arguments)
    return replace(message, content=tuple(parts))
