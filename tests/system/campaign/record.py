"""What the world outside the gateway saw. The checker reads nothing else."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

_TAG = re.compile(r"\bc(\d+)n(\d+)\b")


class Tag(NamedTuple):
    """Each message's text holds one, which the model repeats in its answer."""

    chat: int
    number: int

    def __str__(self):
        return f"c{self.chat}n{self.number}"


def tags_in(text):
    return [Tag(int(chat), int(number)) for chat, number in _TAG.findall(text)]


@dataclass
class Chat:
    id: int
    # A channel, "hook" or "cron". Each cron job is a session of its own, so jobs have no order.
    source: str
    agent: str
    written: int = 0
    # The bot's messages, oldest first.
    shown: list[str] = field(default_factory=list)


class Prompt(NamedTuple):
    agent: str
    # Those of the turn that is being answered, and those anywhere in the request.
    turn: tuple[Tag, ...]
    chats: frozenset[int]
    cron_jobs: int = 0


class Rest(NamedTuple):
    """The gateway with nothing to do."""

    files: int
    sockets: int
    children: int


@dataclass
class Record:
    chats: list[Chat] = field(default_factory=list)
    # Written, but never the gateway's to keep: by the reason.
    not_accepted: dict[Tag, str] = field(default_factory=dict)
    prompts: list[Prompt] = field(default_factory=list)
    tool_runs: list[Tag] = field(default_factory=list)
    # As `queue.list` showed them.
    parked: set[Tag] = field(default_factory=set)
    # A hook's run id or a job's id, and those whose run the API then gave as failed. No chat is told of them.
    receipts: dict[Tag, str] = field(default_factory=dict)
    failed_runs: set[Tag] = field(default_factory=set)
    faults: Counter = field(default_factory=Counter)
    # By channel: moments at which a send may have taken effect unknown to its sender.
    cuts: Counter = field(default_factory=Counter)
    rests: list[Rest] = field(default_factory=list)
    stray_processes: list[str] = field(default_factory=list)
    # Tracebacks, and exits that nobody asked for.
    crashes: list[str] = field(default_factory=list)

    @property
    def written(self):
        return sum(chat.written for chat in self.chats)

    def turns(self):
        """For each tag, the last turn in which the model was asked about it."""
        last = defaultdict(tuple)
        for prompt in list(self.prompts):
            last.update(dict.fromkeys(prompt.turn, prompt.turn))
        return last
