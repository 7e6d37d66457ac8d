"""The model's part: repeat the turn's tags, after one tool call where a message asks for it."""

import itertools
import re
import threading
from collections import deque
from contextlib import suppress

from tests.fakes.model import Call, Error, FakeModel, Reply
from tests.system.campaign.record import Prompt, tags_in

MISHAPS = ("429", "5xx", "dropped", "stalled", "stalled part-way")
# What follows the tag in a message that asks for a command. The slow one leaves a process to be ended.
# In the working directory, since a member's or a webhook's command can write nowhere else.
TOOL_LOG = "tools.log"
COMMANDS = {"quick": "", "slow": "; sleep 60 >/dev/null 2>&1 & sleep 0.3"}


class Model(FakeModel):
    def __init__(self, record):
        super().__init__(self._answer)
        self.requests = deque(maxlen=1)
        self.waiting = deque()
        self._record = record
        self._serials = itertools.count(1)
        self._healed = threading.Event()

    def heal(self):
        healed, self._healed = self._healed, threading.Event()
        healed.set()

    def _answer(self, asked):
        # Turns that got no answer are joined to the next. Each ends with its time.
        turn = [part for part in re.split(r"\[time: .*\]", asked.user_text) if part.strip()][-1]
        everything = set(tags_in(asked.all_text))
        jobs = sum(self._record.chats[tag.chat].source == "cron" for tag in everything)
        tags = tuple(tags_in(turn))
        self._record.prompts.append(Prompt(asked.model, tags, frozenset(t.chat for t in everything), jobs))

        serial = next(self._serials)
        wish = re.search(rf"(\w+) ({'|'.join(COMMANDS)})\b", turn)
        if wish and asked.messages[-1].role != "tool":
            command = f"echo {wish[1]} >> {TOOL_LOG}{COMMANDS[wish[2]]}"
            reply = Reply(calls=[Call("exec", {"command": command}, f"call_{serial}")])
        else:
            # The serial tells a reply that was sent again from a turn that ran again.
            reply = Reply(f"Answer {serial} to {' '.join(map(str, tags))}", deltas=2)
        with suppress(IndexError):
            return self._spoil(reply, self.waiting.popleft()())
        return reply

    def _spoil(self, reply, mishap):
        if mishap in ("429", "5xx"):
            return Error(429, retry_after=1) if mishap == "429" else Error(503)
        if mishap == "dropped":
            reply.cut = "drop"
        else:
            reply.hold, reply.hold_after = self._healed, int(mishap == "stalled part-way")
        return reply
