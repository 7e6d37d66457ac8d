"""Reshapes a conversation, whichever models wrote it, into one that the next model's server accepts."""

import re
import zlib
from collections.abc import Container, Sequence

from msgspec.structs import replace

from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    ModelInfo,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)

_REFUSED_IMAGE = Text("[An image was left out: the model's server could not read it, or another one.]")
_NOT_IN_TOOL_NAME = re.compile(r"[^A-Za-z0-9_-]")


def portable(messages: Sequence[Message], model: ModelInfo, tool_id_pattern: str) -> list[Message]:
    """The result starts and ends on the user's side, repeats no speaker, and holds no blank text.

    Only the provider that wrote thinking and signatures gets them back: no other can verify them.
    """
    ids = _ToolIds(tool_id_pattern)
    result: list[Message] = []
    for message in messages:
        previous = result[-1] if result else None
        if isinstance(message, UserMessage):
            content = _without_blanks(message.content) or (Text("(empty message)"),)
            if isinstance(previous, UserMessage):
                content = previous.content + content
                result.pop()
            result.append(UserMessage(content, message.timestamp))
        elif isinstance(message, ToolResultMessage):
            content = _without_blanks(message.content) or (Text("(no output)"),)
            call_id, name = ids.of_result(message.tool_call_id), _tool_name(message.tool_name)
            result.append(replace(message, content=content, tool_call_id=call_id, tool_name=name))
        else:
            parts = _assistant_parts(message, model, ids)
            if {Thinking}.issuperset(map(type, parts)):
                continue
            if isinstance(previous, AssistantMessage):
                parts = previous.content + parts
                result.pop()
            result.append(replace(message, content=parts))
    if not result or not isinstance(result[0], UserMessage):
        result.insert(0, UserMessage((Text("(start of the conversation)"),), 0))
    if isinstance(result[-1], AssistantMessage):
        result.append(UserMessage((Text("(continue)"),), 0))
    return result


def _without_blanks(content: tuple[Text | Image, ...]) -> tuple[Text | Image, ...]:
    return tuple([part for part in content if isinstance(part, Image) or part.text.strip()])


def joined_text(parts: Sequence[object]) -> str:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return "\n\n".join([part.text for part in parts if isinstance(part, Text)])


def with_text_only_results(messages: Sequence[Message]) -> list[Message]:
    """For an API whose tool results hold no images: those of one step follow it, in a user message."""
    result: list[Message] = []
    from_user: list[Text | Image] = []
    for message in messages:
        if isinstance(message, UserMessage):
            from_user += message.content
            continue
        if isinstance(message, AssistantMessage):
            if from_user:
                result.append(UserMessage(tuple(from_user), 0))
                from_user = []
        elif images := [part for part in message.content if isinstance(part, Image)]:
            from_user += [Text(f"From the {message.tool_name} tool:"), *images]
            message = replace(
                message, content=(Text(joined_text(message.content) or "(The image follows.)"),)
            )
        result.append(message)
    if from_user:
        result.append(UserMessage(tuple(from_user), 0))
    return result


def signature_hashes(messages: Sequence[Message]) -> set[int]:
    return {hash(signature) for each in messages for part in each.content if (signature := _signature(part))}


def without_thinking(messages: Sequence[Message], only: Container[int] | None = None) -> tuple[Message, ...]:
    """Without thinking and signatures: all of them, or `only` those with one of these `signature_hashes`."""
    result = list(messages)
    for position, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            parts: list[Text | Thinking | ToolCall] = []
            for part in message.content:
                if only is not None and hash(_signature(part)) not in only:
                    parts.append(part)
                elif isinstance(part, Text):
                    parts.append(replace(part, text_signature=None))
                elif isinstance(part, ToolCall):
                    parts.append(replace(part, thought_signature=None))
            result[position] = replace(message, content=tuple(parts))
    return tuple(result)


def _signature(part: Text | Image | Thinking | ToolCall) -> str | None:
    if isinstance(part, Thinking):
        return part.thinking_signature
    if isinstance(part, ToolCall):
        return part.thought_signature
    return part.text_signature if isinstance(part, Text) else None


def image_hashes(messages: Sequence[Message]) -> set[int]:
    return {_image_hash(each, part) for each in messages for part in each.content if isinstance(part, Image)}


def _image_hash(message: Message, image: Image) -> int:
    """It covers the message's time, so that a picture that is sent again gets another try."""
    return hash((message.timestamp, image))


def without_images(messages: Sequence[Message], hashes: Container[int]) -> tuple[Message, ...]:
    """With a note in place of each image that has one of these `image_hashes`."""
    result = list(messages)
    for position, message in enumerate(messages):
        if any(isinstance(part, Image) for part in message.content):
            content = tuple(
                _REFUSED_IMAGE if isinstance(part, Image) and _image_hash(message, part) in hashes else part
                for part in message.content
            )
            result[position] = replace(message, content=content)
    return tuple(result)


def without_oldest_images(messages: Sequence[Message]) -> tuple[Message, ...]:
    """For a server that refused some image: all but those of the last message that has any, else those."""
    showing = [each for each in messages if any(isinstance(part, Image) for part in each.content)]
    return without_images(messages, image_hashes(showing[:-1]) or image_hashes(showing))


def with_answered_results(messages: Sequence[Message]) -> list[Message]:
    """For a server that refuses a user's message straight after a tool's result."""
    result: list[Message] = []
    step = None
    for message in messages:
        if isinstance(message, AssistantMessage):
            step = message
        elif isinstance(message, UserMessage) and step and isinstance(result[-1], ToolResultMessage):
            result.append(replace(step, content=(Text("(results received)"),)))
        result.append(message)
    return result


def _assistant_parts(
    message: AssistantMessage, model: ModelInfo, ids: "_ToolIds"
) -> tuple[Text | Thinking | ToolCall, ...]:
    own = message.provider == model.provider and message.api == model.api
    same_model = own and message.model == model.id
    parts: list[Text | Thinking | ToolCall] = []
    for part in message.content:
        if isinstance(part, Text):
            if part.text.strip():
                is_marked = part.text_signature or part.phase
                parts.append(Text(part.text) if is_marked and not same_model else part)
        elif isinstance(part, ToolCall):
            name, signature = _tool_name(part.name), part.thought_signature if same_model else None
            parts.append(ToolCall(ids.of_call(part.id), name, part.arguments, thought_signature=signature))
        elif own and part.thinking_signature:
            parts.append(part)
    return tuple(parts)


def _tool_name(stored: str) -> str:
    return _NOT_IN_TOOL_NAME.sub("_", stored)[:64] or "unnamed"


class _ToolIds:
    """Renames call ids that this server refuses or that repeat, the same way each turn to keep its cache."""

    def __init__(self, pattern: str) -> None:
        self._allowed = re.compile(pattern, re.ASCII)
        self._used: set[str] = set()
        self._latest: dict[str, str] = {}

    def of_call(self, stored: str) -> str:
        sent = stored
        while sent in self._used or not self._allowed.fullmatch(sent):
            # Nine letters and digits suit every server, Mistral's included.
            sent = f"c{zlib.crc32(f'{len(self._used)}{sent!a}'.encode()):08x}"
        self._used.add(sent)
        self._latest[stored] = sent
        return sent

    def of_result(self, stored: str) -> str:
        return self._latest.get(stored, stored)
