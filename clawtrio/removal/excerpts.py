"""Takes the end of a deleted conversation out of those that were given it by `carry_over`. It blocks.

The excerpt is overwritten with spaces, so every line of the transcript keeps its offset, and a turn may
append to the file meanwhile. So is each later summary, which the model wrote from it. Such a line then no
longer counts as a compaction, so the turns that it stood for are read again, and summarised anew.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from clawtrio.errors import UserError
from clawtrio.recall.conversations import ASSISTANT, Position, turns
from clawtrio.recall.ended import Conversation, describe
from clawtrio.removal.transcripts import Stored
from clawtrio.runtime.turn.carry_over import HEADING
from clawtrio.sessions.inline_pictures import line_spans

_START = b'{"type":"compaction",'
_START_OF_NOTHING = b'{"type":"custom",'.ljust(len(_START))
_SUMMARY = re.compile(rb'"summary":("(?:[^"\\]|\\.)*+")')


def blank_excerpts(deleted: Conversation, others: Sequence[Stored]) -> list[Path]:
    """`others` are the session's other transcripts. Returns those that were changed. Raises UserError."""
    changed = []
    try:
        for started_at, each in sorted(
            ((_started_at(each), each) for each in others), key=lambda pair: pair[0]
        ):
            if started_at < deleted.started_at:
                continue
            if sum(map(_blank, each.files)):
                changed.append(each.path)
            # Once a person has been answered, the next conversation's excerpt is of that one.
            if _has_answered_a_person(each.path):
                break
    except OSError as error:
        raise UserError(
            f"Cannot change {error.filename} ({error.strerror}), so nothing was deleted."
        ) from None
    return changed


def _started_at(transcript: Stored) -> float:
    """One in which nothing has been said yet may already hold an excerpt."""
    said = describe(transcript.path)
    return said.started_at if said else max(file.stat().st_mtime for file in transcript.files) * 1000


def _blank(path: Path) -> bool:
    with path.open("r+b") as file:
        descriptor = file.fileno()
        spans = [span for span in line_spans(file) if os.pread(descriptor, len(_START), span[0]) == _START]
        if not spans or f'"summary":"{HEADING}'.encode() not in os.pread(descriptor, 1000, spans[0][0]):
            return False
        # The excerpt goes last: after a crash, only it shows that the summaries are to go.
        for start, end in reversed(spans):
            if found := _SUMMARY.search(line := os.pread(descriptor, end - start, start)):
                fields = line[len(_START) : found.start(1)] + b'""'.ljust(len(found[1]))
                os.pwrite(descriptor, (_START if start == spans[0][0] else _START_OF_NOTHING) + fields, start)
                os.fsync(descriptor)
    return True


def _has_answered_a_person(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return any(
            turn.is_finished and any(said.speaker != ASSISTANT for said in turn.talk)
            for turn in turns(file, Position(), lambda *turn: True)
        )
