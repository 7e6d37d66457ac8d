"""Thirty days of a household of five, in a few minutes: the memory that use adds, and whether it grows."""

import asyncio
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bench.household import browser
from bench.household.clock import Clock, at_rest, tree
from bench.household.life import GROUP, HAVE_BRIEFINGS, OUTAGE_HOUR, OWNER, PEOPLE, Errand, Life
from bench.household.services import HouseServices
from bench.rig import meter
from bench.rig.options import Options
from bench.rig.report import summary
from bench.rig.run import check_scratch, started
from bench.rig.services import Unanswered
from tests.support.gateway import free_port

DAYS = {"smoke": 1, "quick": 8, "normal": 30, "long": 90}
END_RSS = "A household's month: RSS at the end, MiB"
GAINED = "A household's month: RSS gained in the second half, MiB"
TOKEN = "bench-token-" + "0" * 24
# Of five minutes each.
OUTAGE_STEPS = 4


def _config(services, port):
    model = {"id": "large", "name": "large", **services.model_fields}
    provider = {"baseUrl": f"{services.url}/v1", "api": "openai-completions", "apiKey": "bench-key"}
    people = {name: {"ids": [f"telegram:{each}"]} for name, each in PEOPLE.items()}
    people["first"]["role"] = "owner"
    telegram = {"botToken": services.bots[0].token, "apiRoot": services.url, "groups": {str(GROUP): {}}}
    return {
        "gateway": {"mode": "local", "port": port, "auth": {"token": TOKEN}},
        "models": {"providers": {"hosted": provider | {"models": [model]}}},
        "agents": {"defaults": {"model": {"primary": "hosted/large"}}},
        "people": people,
        "channels": {"telegram": telegram},
        "tools": {"web": {"search": {"searxng": {"baseUrl": f"{services.url}/file"}}}},
    }


class Month:
    def __init__(self, pid, services, home, port, days):
        self.pid, self.services, self.home, self.port, self.days = pid, services, home, port, days
        self.clock = services.clock
        # The RSS of the tree at rest: before the first message, and after each day.
        self.rested, self.peak = [], 0
        # One outage of each service, in different halves.
        self._model_down, self._telegram_down = days // 3, days * 2 // 3

    def rss(self):
        return sum(meter.memory_mib(each)[0] for each in tree(self.pid))

    async def watch_peak(self):
        while True:
            now, peak = meter.memory_mib(self.pid)
            self.peak = max(self.peak, peak, now + meter.children_peak_mib(self.pid))
            await asyncio.sleep(0.02)

    async def skip_to(self, moment):
        """A poll that was open during a skip would time out, so each is ended first."""
        await at_rest(self.pid)
        while self.services.open_polls:
            self.services.bots[0].arrived.set()
            await at_rest(self.pid)
        self.clock.skip_to(moment, self.pid)
        await at_rest(self.pid)

    async def send(self, errands):
        """The chats write at the same time, and each waits for its answer before it writes again."""
        by_chat = defaultdict(list)
        for errand in errands:
            by_chat[errand.chat].append(errand)

        async def write(own):
            for errand in own:
                await self.services.wait(self.services.send(errand))

        await asyncio.gather(*map(write, by_chat.values()))

    async def outage(self, switch):
        services = self.services
        setattr(services, switch, True)
        waiting = [services.send(Errand("in an outage", each, each, "Hello?")) for each in PEOPLE.values()]
        for step in range(1, 2 * OUTAGE_STEPS):
            setattr(services, switch, step < OUTAGE_STEPS)
            await self.skip_to(self.clock.now() + 300)
        await services.wait(*waiting)

    async def web_chat(self):
        text, answered = self.services.expect(Errand("web chat", OWNER, 0, "What is on today?"))
        self.services.shown(0, await asyncio.to_thread(browser.look, self.port, TOKEN, text))
        await self.services.wait(answered)

    async def live(self, life):
        await at_rest(self.pid)
        self.rested.append(self.rss())
        await self.send(life.settling_in())
        for day in range(self.days):
            plan = life.day()
            await self.skip_to(self.clock.moment(day, 4.5))
            for hour in life.hours:
                await self.skip_to(self.clock.moment(day, hour))
                await self.send(plan[hour])
                if hour == OUTAGE_HOUR and day == self._model_down:
                    await self.outage("is_model_down")
                if hour == OUTAGE_HOUR and day == self._telegram_down:
                    await self.outage("is_telegram_down")
            if day % 3 == 0:
                await self.web_chat()
            self.clock.date_new_files(self.home.glob("**/*bound/*"))
            # The rest begins a quarter of an hour after the last heartbeats.
            for hour in (23, 23.5, 23.75):
                await self.skip_to(self.clock.moment(day, hour))
            self.rested.append(self.rss())
            print(f"  day {day + 1}: {self.rested[-1]:.1f} MiB", file=sys.stderr)

    def check(self):
        """Each errand was checked as it was answered. These are the things that only time brings."""
        done, days = self.services.done, self.days
        done["transcript"] = len(list(self.home.glob(".clawdbot/agents/main/sessions/*.jsonl*")))
        least = {
            "reminder sent": done["reminder"],
            "briefing sent": days * len(HAVE_BRIEFINGS),
            "daily reminder sent": days * (len(PEOPLE) - len(HAVE_BRIEFINGS)),
            # One that falls due in an outage, or while its person is being answered, is left out.
            "heartbeat": days * len(HAVE_BRIEFINGS) * len(self.services.life.hours) // 2,
            # Each day's reset gives each chat a new one, and each briefing has its own.
            "transcript": days * (len(HAVE_BRIEFINGS) + len(PEOPLE) + 1) + len(PEOPLE),
            "request to the model refused": 1,
            "request to Telegram cut off": 1,
        }
        for kind, count in least.items():
            if done[kind] < count:
                raise Unanswered(f"{kind}: {done[kind]} in {days} days, and not {count}")

    def figures(self):
        rested, usage = self.rested, meter.usage(self.pid)
        size = sum(file.stat().st_size for file in self.home.rglob("*") if file.is_file())
        weeks = {f"RSS after week {day // 7}, MiB": rested[day] for day in range(7, self.days + 1, 7)}
        named = {
            "RSS before the first message, MiB": rested[0],
            "RSS after the first day, MiB": rested[1],
            **weeks,
            "RSS at the end, MiB": rested[-1],
            "RSS gained in the second half, MiB": rested[-1] - rested[self.days // 2],
            "peak of the gateway, MiB": meter.memory_mib(self.pid)[1],
            "peak with children, MiB": self.peak,
            "CPU, s": usage.cpu,
            "written to disk, MiB": usage.written / 2**20,
            "state and workspace, MiB": size / 2**20,
        }
        return {f"A household's month: {name}": value for name, value in named.items()}


async def _rows(options, folder):
    days, home, port = DAYS[options.size], folder / "home", free_port()
    home.mkdir()
    clock = Clock(folder / "clock", days)
    async with HouseServices(clock) as services:
        services.life = life = Life(services.url, is_brief=options.size == "smoke")
        (config := folder / "house.json").write_text(json.dumps(_config(services, port)))
        under = ["env", f"CLAWDBOT_CONFIG_PATH={config}", *clock.variables]
        async with started("clawtrio", options.scratch, under=under, home=home, services=services) as run:
            month = Month(run.pid, services, home, port, days)
            watcher = asyncio.create_task(month.watch_peak())
            try:
                await month.live(life)
            finally:
                watcher.cancel()
            month.check()
            rows = [summary(name, "clawtrio", [value]) for name, value in month.figures().items()]
    counts = ", ".join(f"{kind} {count:,}" for kind, count in services.done.most_common())
    return [*rows, {"note": f"In {days} days: {counts}."}]


def measure(options=None) -> list[dict]:
    options = options or Options()
    check_scratch(options.scratch)
    with tempfile.TemporaryDirectory(prefix="clawtrio-bench-", dir=options.scratch) as folder:
        try:
            return asyncio.run(_rows(options, Path(folder)))
        except Unanswered as error:
            return [{"program": "clawtrio", "failed": str(error)}]
