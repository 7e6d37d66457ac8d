"""Ways to break the gateway on purpose, which the checker has to notice. Each runs inside its process."""

import itertools
import os
import subprocess


def _every(count):
    calls = itertools.count(1)
    return lambda: next(calls) % count == 0


def acknowledge_unstored():
    """Some messages are acknowledged to the service, and never reach the inbox."""
    from clawtrio.runtime.inbound.ingress import AccountIngress

    accept, is_due = AccountIngress.accept, _every(5)

    async def careless(self, messages, cursor=None):
        await accept(self, [m for m in messages if m.text.endswith("n1") or not is_due()], cursor)

    AccountIngress.accept = careless


def commit_late():
    """The service hears of a message a second before the inbox does, which only a kill brings to light."""
    import trio

    from clawtrio.runtime.inbound.ingress import AccountIngress

    accept = AccountIngress.accept

    async def later(*arguments):
        await trio.sleep(1)
        await accept(*arguments)

    async def hasty(self, messages, cursor=None):
        trio.lowlevel.spawn_system_task(later, self, messages, cursor)

    AccountIngress.accept = hasty


def answer_backwards():
    from clawtrio.runtime.queue import claim as claims

    claims.next_batch = lambda queued, rules: list(queued[-1:])


def repeat_tools():
    from clawtrio.runtime.turn.metering import TracedTools

    call = TracedTools.call

    async def twice(self, asked):
        await call(self, asked)
        return await call(self, asked)

    TracedTools.call = twice


def share_a_transcript():
    from clawtrio.runtime.queue import claim as claims

    name = claims.transcript_name
    claims.transcript_name = lambda key, entry: "shared.jsonl" if ":slack:" in key else name(key, entry)


def leak():
    """A descriptor for each turn, and from each start a process that ends by itself."""
    from clawtrio.runtime.queue.lanes import Lane

    end = Lane.end

    def leaky(self):
        os.open(os.devnull, os.O_RDONLY)
        end(self)

    Lane.end = leaky
    subprocess.Popen(["sleep", "30"])


def never_wait():
    """A turn on Slack that meets an outage fails."""
    from clawtrio.runtime.turn import outage_gate

    outage_gate.may_wait = lambda work: ":slack:" not in work.session_key


def probe_seldom():
    from clawtrio.runtime.queue import outages

    outages.MIN_PROBE_SECONDS = 30


def tell_at_each_probe():
    """Retries and probes come sooner too, so that even the shortest outage holds several."""
    from msgspec.structs import replace

    from clawtrio.providers import failover
    from clawtrio.runtime.queue import outages
    from clawtrio.runtime.queue.transaction import Transaction

    failover.FIRST_DELAY_SECONDS, outages.MIN_PROBE_SECONDS = 0.01, 0.5
    postpone = Transaction.postpone
    Transaction.postpone = lambda self, works, pin: postpone(self, works, replace(pin, told=()))


def forget_drafts():
    """An answer is sent beside its draft."""
    from msgspec.structs import replace

    from clawtrio.runtime.turn.progress import Progress

    shown = Progress.shown.fget
    Progress.shown = property(lambda self: replace(shown(self), draft_id=None))


def record_sends_late():
    """All of an account's chats send at once, and a send is recorded seconds later."""
    import trio

    from clawtrio.runtime.queue import outbox_worker

    record = outbox_worker.OutboxWorker._record

    async def later(*arguments):
        await trio.sleep(3)
        return await record(*arguments)

    outbox_worker.MAX_CONCURRENT_SENDS = 100
    outbox_worker.OutboxWorker._record = later


def drop_files():
    """Every second file is given up, as if its service had been away."""
    from clawtrio.ports import DownloadFailed
    from clawtrio.runtime.turn.attachments import Downloader

    fetch, is_due = Downloader.fetch, _every(2)

    async def impatient(*arguments):
        if is_due():
            raise DownloadFailed("the service is away")
        return await fetch(*arguments)

    Downloader.fetch = impatient


def run_jobs_once():
    from msgspec.structs import replace

    from clawtrio.automation import runs

    def switch_off(job, *_, **__):
        return replace(job, enabled=False, state=replace(job.state, next_run_at_ms=None))

    runs.after_run = switch_off


SABOTAGE = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(acknowledge_unstored, commit_late, answer_backwards, repeat_tools, share_a_transcript, leak),
        *(never_wait, probe_seldom, tell_at_each_probe, forget_drafts, record_sends_late),
        *(drop_files, run_jobs_once),
    )
}
