"""What a job's run costs beside many idle jobs, and how long a person waits behind many overdue ones.

The services are the tests' fakes, on loopback and without TLS. With `BENCH_RELEASE`, that install runs too.
"""

import contextlib
import io
import json
import os
import tempfile
import threading
import time
from statistics import median

from bench.rig import meter
from bench.rig.options import Options
from bench.rig.report import summary
from bench.rig.run import check_scratch
from tests.fakes.model import FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import Gateway, wait_until

WRITTEN = "One job's run: written beside 500 idle jobs against none, times"
CPU = "One job's run: CPU beside 500 idle jobs against none, times"
WAIT = "500 overdue jobs: runs ahead of a person's answer, at worst"

# How many jobs lie idle or are overdue, and how many runs are measured.
SIZES = {"smoke": (12, 1), "quick": (500, 4), "normal": (500, 6), "long": (500, 60)}
DAY_MS = 86_400_000
OWNER, MEMBER = 1001, 1002
OTHERS = range(2001, 2051)
# The first runs import code, and create the job's log.
WARM_UP_RUNS = 2
PATIENCE_SECONDS = 180
SETTLE_SECONDS = 3


def _reminder(chat):
    address = {"channel": "telegram", "account_id": "default", "chat_id": str(chat)}
    session = "main" if chat == OWNER else f"telegram:dm:{chat}"
    rights = {"owner": True, "payer": f"telegram:{chat}"}
    creator = {"sessionKey": f"agent:main:{session}", "address": address, "rights": rights}
    return {"payload": {"text": "A job: water the plants"}, "creator": creator}


# Each gives the nth job of its kind.
KINDS = {
    "reminders": lambda n: _reminder(OWNER),
    "reminders for 50 chats": lambda n: _reminder(OTHERS[n % len(OTHERS)]),
    "system events": lambda n: {"payload": {"text": "A job: water the plants"}},
    "isolated turns": lambda n: {"payload": {"message": "A job: sum up the news", "deliver": True}},
}


def _job(name, fields, every_ms, due_ms):
    schedule = {"kind": "every", "everyMs": every_ms, "anchorMs": due_ms}
    times = {"createdAtMs": due_ms - DAY_MS, "updatedAtMs": due_ms - DAY_MS}
    return {"id": name, "schedule": schedule, "state": {"nextRunAtMs": due_ms}, **times, **fields}


def _daily_jobs(count, kind, days_from_now):
    due_ms = round(time.time() * 1000) + days_from_now * DAY_MS
    return [_job(f"job-{n}", KINDS[kind](n), DAY_MS, due_ms + n) for n in range(count)]


@contextlib.contextmanager
def _household(command, scratch, jobs):
    """A gateway that has yet to be started, with its bot and its model."""
    with contextlib.ExitStack() as stack:
        model, telegram = stack.enter_context(FakeModel()), stack.enter_context(FakeTelegram())
        bot, people = telegram.add_bot(), [OWNER, MEMBER, *OTHERS]
        for chat in people:
            bot.join(chat)
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "agents": {"defaults": {"model": "fake/small"}},
            "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": people}},
        }
        gateway = Gateway(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)), config)
        gateway.command = command and (command, "gateway")
        (gateway.state / "cron").mkdir(parents=True)
        (gateway.state / "cron/jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # Its log is printed as it ends.
        yield stack.enter_context(gateway), bot, model


def _used(gateway):
    """The CPU seconds and the bytes written so far."""
    used = meter.process_usage(gateway.process.pid)
    return used.cpu, used.written


def _cost_of_a_run(command, scratch, idle, runs):
    """Milliseconds of CPU and KiB written, for a reminder that comes every second.

    Each is the median of the runs, since one write of something else would outweigh so few of them.
    """
    ticking = _job("ticking", _reminder(OWNER), 1000, round(time.time() * 1000))
    with _household(command, scratch, [ticking, *_daily_jobs(idle, "reminders", 1)]) as (gateway, bot, _):
        gateway.start()

        def after(count):
            sent = len(bot.wait_for_texts(OWNER, count, PATIENCE_SECONDS))
            time.sleep(0.5)  # Halfway to the next run.
            return sent, *_used(gateway)

        before, cpu_ms, kib = after(WARM_UP_RUNS), [], []
        for _ in range(runs):
            now = after(before[0] + 1)
            sent, cpu, written = (new - old for new, old in zip(now, before, strict=True))
            cpu_ms.append(cpu * 1000 / sent)
            kib.append(written / 1024 / sent)
            before = now
        return median(cpu_ms), median(kib)


def _settle(gateway):
    """Wait until the gateway has queued all that it will, for a few seconds at most."""
    for _ in range(SETTLE_SECONDS * 5):
        before = _used(gateway)[0]
        time.sleep(0.2)
        if _used(gateway)[0] - before < 0.005:
            return


def _runs_ahead(command, scratch, count, kind, writers):
    """For each writer. They write while the first run is held: its turn, or for a reminder its message."""
    with _household(command, scratch, _daily_jobs(count, kind, -40)) as (gateway, bot, model):
        released = threading.Event()
        model.respond = lambda asked: (
            "Your answer." if "A question" in asked.user_text else Reply("A job is done.", hold=released)
        )
        holds = [bot.hold("sendMessage", when=lambda params: "A job" in params["text"]) for _ in OTHERS]
        try:
            gateway.start()
            wait_until(lambda: model.requests or holds[0].reached.is_set(), PATIENCE_SECONDS, "a first run")
            _settle(gateway)
            for writer in writers:
                bot.dm(writer, "A question")
            bot.wait_for_poll(PATIENCE_SECONDS)
            _settle(gateway)
        finally:
            released.set()
            for hold in holds:
                hold.release()

        def answered_at(writer):
            return next((each.at for each in bot.shown(writer) if each.text == "Your answer."), None)

        wait_until(lambda: all(map(answered_at, writers)), PATIENCE_SECONDS, "the answers", pause=0.2)
        runs = [each.at for chat in (OWNER, *OTHERS) for each in bot.shown(chat) if "A job" in each.text]
        gateway.kill()
        return [sum(at < answer for at in runs) for answer in map(answered_at, writers)]


def _rows(program, command, options):
    count, runs = SIZES[options.size]
    costs = [_cost_of_a_run(command, options.scratch, idle, runs) for idle in (0, count)]
    for name, (cpu_ms, kib) in zip(("alone", "beside 500 idle jobs"), costs, strict=True):
        yield summary(f"One job's run: written {name}, KiB", program, [kib])
        yield summary(f"One job's run: CPU {name}, ms", program, [cpu_ms])
    yield summary(WRITTEN, program, [costs[1][1] / costs[0][1]])
    yield summary(CPU, program, [costs[1][0] / costs[0][0]])
    worst = 0
    for kind in KINDS:
        writers = OTHERS[0] if "chats" in kind else OWNER, MEMBER
        counts = _runs_ahead(command, options.scratch, count, kind, writers)
        for place, ahead in zip(("the same chat", "another chat"), counts, strict=True):
            yield summary(f"500 overdue {kind}: runs ahead of an answer in {place}", program, [ahead])
            worst = max(worst, ahead)
    yield summary(WAIT, program, [worst])


def measure(options=None) -> list[dict]:
    options = options or Options()
    check_scratch(options.scratch)
    commands = {"clawtrio": None} | ({"release": path} if (path := os.environ.get("BENCH_RELEASE")) else {})
    return [row for program, command in commands.items() for row in _rows(program, command, options)]
