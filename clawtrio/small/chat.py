"""An answer in words. No tool has run when a model writes one, so a deed in it is untrue. No I/O."""

import re
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from clawtrio.agent.context import fit_history
from clawtrio.agent.history import repair
from clawtrio.agent.markup import read_content
from clawtrio.agent.settings import ContextSettings
from clawtrio.agent.tokens import text_tokens
from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    ModelInfo,
    ModelRequest,
    Text,
    UserMessage,
    text_of,
)
from clawtrio.small import words

MAX_ANSWER_TOKENS = 400
MAX_RECALL_TOKENS = 30
# The history is cut this many messages at a time, so that its start mostly stays in the server's cache.
_STEP = 8
DOCUMENT = "Document:"
NOT_DONE = "I have changed nothing."
NO_TOOLS = "(A small model wrote this with no tools: nothing was done or looked up.)"
READ_IN_PART = "(I could read only a part of what you sent, so this answer may be wrong or incomplete.)"
_REST_NOT_SHOWN = "[The rest of the file is not shown.]"

_OUR_LINES = re.compile(
    r"(?m)^(?:\[(?:message_id|time|late|file attached): .*\]|\[Between the marks .*\]|</file-\w+>)$\n?"
)
_ASKS_THE_TIME = re.compile(
    r"(?i)\b(?:what|which)(?:'?s| is)?(?: the| today'?s)? (?:time|day|date|year)\b(?! d| w)"
)
_DONE = (
    r"set|added|put|saved|stored|noted|recorded|scheduled|created|made a note|updated|changed"
    r"|moved|rescheduled|"
    r"cancell?ed|removed|deleted|cleared|erased|stopped|disabled|turned|switched|sent|booked|ordered|marked|"
    r"written|wrote|remembered|forgotten|logged|crossed|ticked|taken care|arranged|emailed"
    r"|called|started|done"
)
_TO_DO = (
    r"remind|remember|ping|notify|alert|wake|nudge|set|add|put|save|store|note|make a note"
    r"|keep (?:\w+ ){1,3}mind|"
    r"keep track|schedule|create|update|change|move|cancel|remove|delete|clear|stop|turn|switch"
    r"|send|book|order|"
    r"mark|forget|email|call|text|message|let you know|take care|make sure|ensure|start"
)
_ADVERBS = r"(?:(?:\w+ly|now|just|also|already|all|go ahead and|gone ahead and|be sure to|no longer) )*"
_THINGS = r"reminders?|alarms?|timers?|lists?|notes?|items?|tasks?|appointment|message|email|request|memory"
_CLAIM = re.compile(
    rf"(?i)\b(?:I|we)(?:'ve| have)? {_ADVERBS}(?:{_DONE})\b"
    rf"|\b(?:I(?:'ll| will| shall| won't| will not|(?:'m| am) going to)|let me|let's) {_ADVERBS}(?:{_TO_DO})"
    rf"|\bI(?:'m| am) {_ADVERBS}(?:sett|add|sav|remov|cancell?|delet|send|schedul|turn)ing\b"
    rf"|^\W*(?:(?:ok|okay|sure|alright|all|got it)\W+)*(?:(?:{_THINGS}) )?"
    r"(?:added|saved|noted|scheduled|cancell?ed|removed|deleted|done|undone|sent|set(?= for| to|\W*$|:))\b"
    r"|\byou(?:'ll| will) (?:\w+ ){0,2}(?:reminded|notified|alerted|(?:an?|the"
    r"|that) (?:reminder|notification|alert))"
    r"|\bconsider it\b|\byou(?:'re| are) all set\b|\b(?:is|are) now (?:on|off|in)\b|\bupdated (?:\w+ )?list\b"
)
# A file or a fact may truly say that something "is scheduled", so these need a word for our things too.
_PASSIVE = re.compile(rf"(?i)(?:\b(?:been|is|are|was|were)|'s) {_ADVERBS}(?:{_DONE})\b")
_OURS = re.compile(
    rf"(?i)\b(?:{_THINGS})\b|^\W*(?:\w+\W+)?(?:it|that|this)\b|\b(?:has|have) {_ADVERBS}been\b"
)
# Lines that the gateway would act on: a file to send, and a call that is written as text.
_DIRECTIVE = re.compile(r'MEDIA:|"(?:arguments|parameters|tool)"\s*:')
_SENTENCE = re.compile(r".*?(?:[.!?]+\s+|\n+|\Z)", re.DOTALL)


def chat_request(
    persona: str, facts: Sequence[str], history: Sequence[Message], model: ModelInfo, now: datetime
) -> ModelRequest:
    """`history` ends with the message to answer. `facts` are what is kept about the person."""
    *earlier, last = (_plain(message) for message in history)
    earlier = earlier[max(0, len(earlier) - _STEP // 2) // _STEP * _STEP :]
    lines = [persona, "Answer briefly."]
    if facts:
        lines += ["The user told you earlier:", *(f"- {fact}" for fact in facts)]
    if _ASKS_THE_TIME.search(text_of(last)):
        lines.append(f"It is now {now:%A %d %B %Y, %H:%M}.")
    # The persona may be long, and tokens are only estimated, so it gets a fixed share and a tenth stays free.
    window = model.context_window
    while text_tokens(system := "\n".join(lines)) > window // 3 and lines[0]:
        lines[0] = lines[0][: len(lines[0]) * 3 // 4]
    room = min(window // 2, window * 9 // 10 - text_tokens(system) - MAX_ANSWER_TOKENS)
    messages = fit_history(repair([*earlier, last]), 1, room, ContextSettings())
    return ModelRequest(system, tuple(messages), max_tokens=MAX_ANSWER_TOKENS, is_greedy=True)


def is_cut(message: Message, request: ModelRequest) -> bool:
    """Whether `request` lacks a part of the message that it answers, or of that message's files."""
    whole = text_of(_plain(message))
    return _REST_NOT_SHOWN in whole or whole not in text_of(request.messages[-1])


def recall_request(question: str, facts: Sequence[str]) -> ModelRequest:
    """Its answer is never shown, since it may be invented. It only points to a fact."""
    notes = "\n".join(f"- {fact}" for fact in facts)
    text = words.in_third_person(f"{DOCUMENT}\n{notes}\n\nAnswer from the document. {question}")
    messages = (UserMessage((Text(text),), 0),)
    return ModelRequest("Answer briefly.", messages, max_tokens=MAX_RECALL_TOKENS, is_greedy=True)


def is_readable(answer: str, asked: str) -> bool:
    """Whether `truthful` would have seen a claim in it. A few words count as in the asker's language."""
    count = len(re.findall(r"[^\W\d_]{1,12}", answer))
    return (
        not count or words.is_english(answer) or (count < 6 and answer.isascii() and words.is_english(asked))
    )


def _plain(message: Message) -> Message:
    """Without the lines that are meant for a large model, and with a file before the question about it."""
    if isinstance(message, AssistantMessage):
        return replace(message, content=(Text(text_of(message).removesuffix(READ_IN_PART).strip()),))
    text = _OUR_LINES.sub("", text_of(message)).strip()
    text = re.sub(r"(?m)^\[There is more\. Continue with .*\]$", _REST_NOT_SHOWN, text)
    question, *files = re.split(r"(?m)^<file-\w+>\n\(.*\)\n", text)
    if files:
        documents = "".join(f"{DOCUMENT}\n{each.strip()}\n\n" for each in files)
        text = f"{documents}Answer from the document. {question.strip() or 'What is it about?'}"
    pictures = (part for part in message.content if isinstance(part, Image))
    return UserMessage((Text(text), *pictures), message.timestamp)


def truthful(answer: str, *, is_whole: bool, has_file: bool = False) -> tuple[str, bool]:
    """The sentences before the first claim, and whether there is one. An unfinished sentence is held back."""
    content = read_content(answer, streaming=not is_whole)
    kept = ""
    for sentence in _SENTENCE.findall(content.words):
        plain = sentence.replace("\u2019", "'").replace("*", "")
        is_passive = _PASSIVE.search(plain) and (
            re.search(r"(?i)\b(?:reminder|list)\b", plain) if has_file else _OURS.search(plain)
        )
        if _CLAIM.search(plain) or is_passive or _DIRECTIVE.search(sentence):
            return ("" if kept.lstrip().startswith(("{", "`")) else kept), True
        if is_whole or re.search(r"[.!?]\s+\Z|\n\Z", sentence):
            kept += sentence
    return kept, bool(content.calls)
