"""Holds a Record against the promises of docs/custody.md."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from tests.system.campaign.record import Tag, tags_in

FAILURE_NOTICE = "I could not answer."
# These services recognise a repeated send.
IDEMPOTENT = {"discord"}
# Idle connections are kept for reuse, so their number at rest varies.
SPARE_SOCKETS = 40
SPARE_FILES = 4


@dataclass
class Verdict:
    # By fate: answered, told of a failure, parked, lost, or the reason that it was not accepted.
    fates: Counter = field(default_factory=Counter)
    # Replies shown again, by source.
    duplicates: Counter = field(default_factory=Counter)
    # By the promise that is broken.
    violations: dict[str, list[str]] = field(default_factory=dict)

    def broken(self, promise, detail):
        self.violations.setdefault(promise, []).append(detail)


def check(record):
    verdict, turns = Verdict(), record.turns()
    for chat in record.chats:
        _check_replies(chat, record, verdict)
        for tag, fate in fates(chat, record, turns).items():
            verdict.fates[fate] += 1
            if fate == "lost":
                asked = "asked" if turns[tag] else "never asked"
                verdict.broken("lost", f"{tag} ({chat.source}); the model was {asked}")
    _check_prompts(record, verdict)
    for tag, count in Counter(record.tool_runs).items():
        if count > 1:
            verdict.broken("tool ran twice", f"{tag}: {count} times")
    _check_leaks(record, verdict)
    for crash in record.crashes:
        verdict.broken("crash", crash)
    return verdict


def fates(chat, record, turns):
    """A failure notice names no message. It stands for one turn that the model saw, at that place."""
    answered, notices, newest = set(), [], 0
    for text in chat.shown:
        own = [tag for tag in tags_in(text) if tag.chat == chat.id]
        answered.update(own)
        newest = max([newest, *(tag.number for tag in own)])
        if text.startswith(FAILURE_NOTICE):
            notices.append(newest)
    found, failed_turns, newest = {}, set(), 0
    for tag in (Tag(chat.id, number) for number in range(1, chat.written + 1)):
        if tag in answered:
            found[tag], newest = "answered", tag.number
        elif tag in record.parked:
            found[tag] = "parked"
        elif tag in record.failed_runs:
            found[tag] = "told of a failure"
        elif turns[tag] in failed_turns or (turns[tag] and newest in notices):
            if turns[tag] not in failed_turns:
                notices.remove(newest)
                failed_turns.add(turns[tag])
            found[tag] = "told of a failure"
        else:
            found[tag] = record.not_accepted.get(tag, "lost")
    return found


def _check_replies(chat, record, verdict):
    seen, newest, repeats = set(), 0, 0
    for text, copies in groupby(chat.shown):
        if tags := tags_in(text):
            repeats += len(list(copies)) - 1
        for tag in tags:
            if tag.chat != chat.id:
                verdict.broken("crossed", f"chat {chat.id} ({chat.source}) was shown {tag}")
            elif tag in seen:
                verdict.broken("answered twice", f"{tag} ({chat.source})")
            elif tag.number < newest and chat.source != "cron":
                verdict.broken("order", f"{tag} ({chat.source}) was answered after number {newest}")
            else:
                newest = tag.number
            seen.add(tag)
    verdict.duplicates[chat.source] += repeats
    channel = "telegram" if chat.source in ("hook", "cron") else chat.source
    if repeats > (0 if channel in IDEMPOTENT else record.cuts[channel]):
        verdict.broken("answered twice", f"chat {chat.id} ({chat.source}): {repeats} unexplained repeats")


def _check_prompts(record, verdict):
    for prompt in record.prompts:
        owners = {record.chats[chat].agent for chat in prompt.chats}
        if len(prompt.chats) > 1 or prompt.cron_jobs > 1:
            verdict.broken("crossed", f"one prompt held several sessions, of chats {sorted(prompt.chats)}")
        elif owners - {prompt.agent}:
            verdict.broken("crossed", f"the agent {prompt.agent} read chat {min(prompt.chats)}")


def _check_leaks(record, verdict):
    for command in record.stray_processes:
        verdict.broken("process leak", f"outlived its gateway: {command}")
    for rest in record.rests:
        if rest.children > 1:
            verdict.broken("process leak", f"{rest.children} children at rest, where WhatsApp needs one")
        first = record.rests[0]
        if rest.files > first.files + SPARE_FILES or rest.sockets > first.sockets + SPARE_SOCKETS:
            verdict.broken("descriptor leak", f"from {first} to {rest}")
