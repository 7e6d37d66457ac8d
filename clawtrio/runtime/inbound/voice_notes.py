"""Puts the words of a message's voice notes or uploaded recordings into its text, or finds what to tell."""

import logging
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from clawtrio.budget.estimates import minutes_of_recording
from clawtrio.budget.rules import BudgetSpent
from clawtrio.config.schema.routing import SendPolicy
from clawtrio.config.transcribers import AUDIO, has_voice_extra, is_on_host, name_of, transcribers
from clawtrio.conversation import ChatFile
from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.installation import extra_hint
from clawtrio.journal.records import Work
from clawtrio.journal.trace import TraceStep
from clawtrio.journal.transcriptions import Pending
from clawtrio.media import session_files
from clawtrio.messages import Inbound
from clawtrio.net.http import HttpClient
from clawtrio.people.seats import asker_of, role_of, seat_of
from clawtrio.ports import DownloadFailed
from clawtrio.providers.speech import ServerAway
from clawtrio.runtime.inbound.transcription_queue import voice_notes_of
from clawtrio.runtime.queue.claim import MAX_ATTEMPTS
from clawtrio.runtime.queue.outages import Outage, Outages, Postponed
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.attachments import MAX_FILES, Downloader, is_recording
from clawtrio.runtime.turn.ledger import Ledger
from clawtrio.voice.allowance import OverLimit
from clawtrio.voice.downloads import NotReady
from clawtrio.voice.host import HostVoice
from clawtrio.voice.transcribers import transcribe
from clawtrio.voice.wire import HEARD_IN_PART

log = logging.getLogger(__name__)

# With more messages than this waiting in one chat, its voice notes go on untranscribed until it catches up.
MAX_BACKLOG = 50

_NOT_SET_UP = "I cannot listen to voice notes here. Please write it down."
_FAILED = "I could not listen to your voice note. Please send it again, or write it down."
_SILENT = "I heard no words in your voice note. Please send it again, or write it down."
_DAMAGED = "Your voice note is damaged, so I heard only a part of it. Send it again if I missed something."
_TRANSCRIBED_LABEL = "[transcribed from a voice note]"
_UNTRANSCRIBED_LABEL = "[a recording that was not transcribed]"

# The limit on concurrent transcriptions, which all accounts share.
_slots = trio.lowlevel.RunVar[trio.CapacityLimiter | None]("transcription slots", default=None)
# Guests' recordings wait here for the local model, so that they never hold more than one of those slots.
_guests_turn = trio.lowlevel.RunVar[trio.Lock | None]("guests' turn to be heard", default=None)


class _Refused(Exception):
    """No transcriber worked, for a cause that the sender may be told."""


class _Skipped(NamedTuple):
    """Why a message is not transcribed, the setting behind that, and what its sender is told."""

    reason: str
    setting: str | None
    apology: str


async def transcribe_voice_notes(
    snapshot: Snapshot,
    http: HttpClient,
    host: HostVoice,
    downloader: Downloader,
    outages: Outages,
    ledger: Ledger,
    waiting: Pending,
) -> tuple[Inbound, list[TraceStep], str | None]:
    """The message, the steps for `clawtrio why`, and the apology that is due. Raises Postponed."""
    work, message = waiting.work, waiting.work.message
    assert message
    steps: list[TraceStep] = []
    quote = message.quote if voice_notes_of(work)[0] >= len(message.attachments) else None
    lines, apology = [(quote or message).text], None
    if skipped := await _reason_to_skip(snapshot, work) or _overloaded(waiting):
        reason, setting, apology = skipped
        steps.append(TraceStep("not transcribed", reason, setting))
        lines.append(_UNTRANSCRIBED_LABEL)
    for number in () if skipped else _chosen(snapshot, voice_notes_of(work)):
        try:
            words = await _transcribe(
                snapshot, http, host, outages, ledger, work, await downloader.fetch(work, number), steps
            )
            apology = apology or _apology_for(words)
        except _Refused as refusal:
            words, apology = None, str(refusal)
        except DownloadFailed as failure:
            # The turn tries again, and tells the sender why the file is missing.
            steps.append(TraceStep("not transcribed", f"the download failed: {failure}", None))
            words = None
        except OSError as error:
            steps.append(
                TraceStep("not transcribed", f"the recording could not be saved: {error.strerror}", None)
            )
            words, apology = None, _FAILED
        lines += _labelled(words)
    text = "\n".join(filter(None, lines))
    if quote:  # The apologies ask to send it again, and the sender of the reply did not record it.
        return replace(message, quote=replace(quote, text=text)), steps, None
    return replace(message, text=text), steps, apology


async def transcribe_uploads(
    http: HttpClient, host: HostVoice, outages: Outages, queue: WorkQueue, snapshot: Snapshot, work: Work
) -> Work:
    """The work with its recordings' words, and any apology as a file's `problem`. Raises Postponed."""
    steps: list[TraceStep] = []
    lines, uploads = [work.text], list(work.uploads)
    seat, ledger = seat_of(snapshot.household, [work]), Ledger(snapshot, work, queue)

    async def words_of(file: ChatFile) -> str | None:
        """The words are kept beside the file, so that a resumed turn does not pay for them twice."""
        if not (path := await trio.to_thread.run_sync(session_files.find, seat, work.session_key, file.id)):
            return None
        kept = path.with_name(f"{path.name}.heard")
        with suppress(FileNotFoundError):
            return (await trio.Path(kept).read_bytes()).decode()
        if words := await _transcribe(snapshot, http, host, outages, ledger, work, path, steps):
            await trio.to_thread.run_sync(write_atomic, kept, words.encode())
        return words

    skipped = await _reason_to_skip(snapshot, work)
    for number in _chosen(snapshot, [n for n, file in enumerate(uploads) if is_recording(file)]):
        words, apology = None, skipped.apology if skipped else None
        try:
            if not skipped:
                words = await words_of(uploads[number])
                apology = _apology_for(words)
        except _Refused as refusal:
            apology = str(refusal)
        except OSError as error:
            steps.append(TraceStep("not transcribed", f"the recording could not be read: {error.strerror}"))
            apology = _FAILED
        uploads[number] = replace(uploads[number], problem=apology)
        lines += _labelled(words)
    if skipped:
        steps.append(TraceStep("not transcribed", skipped.reason, skipped.setting))
    for step in steps:
        await queue.transact(Transaction.step, [work.id], *step, sync=False)
    return replace(work, text="\n".join(filter(None, lines)), uploads=tuple(uploads))


def _apology_for(words: str | None) -> str | None:
    """`words` is None if no transcriber worked."""
    if not words:
        return _FAILED if words is None else _SILENT
    return _DAMAGED if words.endswith(HEARD_IN_PART) else None


def _labelled(words: str | None) -> list[str]:
    """The label comes last, so that a pattern such as ^name still finds the first word."""
    return [words, _TRANSCRIBED_LABEL] if words else [_UNTRANSCRIBED_LABEL]


async def _reason_to_skip(snapshot: Snapshot, work: Work) -> _Skipped | None:
    config = snapshot.config
    if config.tools.media.audio.enabled is False:
        return _Skipped("transcription is switched off", f"{AUDIO}.enabled", _NOT_SET_UP)
    if not transcribers(config):
        return await _without_transcriber(snapshot, work)
    if not _in_scope(config.tools.media.audio.scope, work):
        return _Skipped("transcription is denied in this chat", f"{AUDIO}.scope", _NOT_SET_UP)
    return None


def _overloaded(waiting: Pending) -> _Skipped | None:
    if waiting.attempts > MAX_ATTEMPTS:
        return _Skipped(f"its transcription was cut short {MAX_ATTEMPTS} times", None, _FAILED)
    if waiting.backlog > MAX_BACKLOG:
        return _Skipped(f"more than {MAX_BACKLOG} messages were waiting in this chat", None, _FAILED)
    return None


async def _without_transcriber(snapshot: Snapshot, work: Work) -> _Skipped:
    reason, apology = "no transcriber is set up", _NOT_SET_UP
    if not has_voice_extra():
        fix = f"The voice extra needs no key. {await trio.to_thread.run_sync(extra_hint, 'voice')}"
        reason += f". {fix}"
        # The command names this machine's folders, so only an owner is shown it.
        apology += (
            f"\n\n{fix}"
            if _is_owner_alone(snapshot, work)
            else " My owner can see how to change that with `clawtrio doctor`."
        )
    return _Skipped(reason, f"{AUDIO}.models", apology)


def _is_owner_alone(snapshot: Snapshot, work: Work) -> bool:
    is_private = not work.message or work.message.peer_kind == "dm"
    return is_private and role_of(snapshot.household, work) == "owner"


def _in_scope(scope: SendPolicy, work: Work) -> bool:
    """The first rule that matches decides. A message from the API is a direct one, on no channel."""
    channel, kind = (work.message.address.channel, work.message.peer_kind) if work.message else ("", "dm")
    actions = (
        rule.action
        for rule in scope.rules
        if (rule.match.channel or channel).strip().lower() == channel
        and rule.match.chat_type in (None, kind)
        and work.session_key.startswith((rule.match.key_prefix or "").strip().lower())
    )
    return next(actions, scope.default) == "allow"


def _chosen(snapshot: Snapshot, numbers: list[int]) -> list[int]:
    wanted = snapshot.config.tools.media.audio.attachments
    return numbers[: min(wanted.max_attachments or MAX_FILES, MAX_FILES) if wanted.mode == "all" else 1]


async def _transcribe(
    snapshot: Snapshot,
    http: HttpClient,
    host: HostVoice,
    outages: Outages,
    ledger: Ledger,
    work: Work,
    path: Path,
    steps: list[TraceStep],
) -> str | None:
    """The text, from the first transcriber that works. None if none does. Raises _Refused."""
    slots = _slots.get() or trio.CapacityLimiter(1)
    slots.total_tokens = snapshot.config.tools.media.concurrency
    _slots.set(slots)
    minutes, refusal = await trio.to_thread.run_sync(minutes_of_recording, path), None
    away: Outage | None = None
    guest = asker_of(work) if role_of(snapshot.household, work) == "guest" else None
    is_local = any(entry.type == "local" for _, entry in transcribers(snapshot.config))
    _guests_turn.set(turn := _guests_turn.get() or trio.Lock())
    async with turn if guest and is_local else nullcontext(), slots:
        for setting, entry in transcribers(snapshot.config):
            try:
                service = f"transcription/{name_of(entry)}"
                async with nullcontext() if is_on_host(entry) else ledger.paying(service, minutes):
                    words = await transcribe(
                        snapshot.config, http, host, snapshot.agent(work.agent_id), entry, path, guest
                    )
            except BudgetSpent as spent:
                refusal = str(spent)
                steps.append(TraceStep("not transcribed", "the budget is spent", spent.setting))
            except NotReady as delay:
                away = outages.failed(setting, name_of(entry), "speech_model", str(delay))
            except (UserError, OSError) as error:
                log.warning(
                    "%s could not transcribe a voice note: %s (see %s)", name_of(entry), error, setting
                )
                steps.append(TraceStep("not transcribed", f"{name_of(entry)}: {error}", setting))
                if isinstance(error, OverLimit) or (
                    entry.type == "local" and _is_owner_alone(snapshot, work)
                ):
                    refusal = str(error)
                if isinstance(error, ServerAway):
                    away = outages.failed(setting, name_of(entry), "transcription", str(error))
            else:
                outages.worked([setting])
                steps.append(
                    TraceStep("transcribed", f"by {name_of(entry)}: {len(words)} characters", setting)
                )
                return words
    if away:
        raise Postponed(away)
    if refusal:
        raise _Refused(f"I cannot listen to your voice note. {refusal}")
    return None
