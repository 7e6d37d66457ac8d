"""Photos through Telegram to a model that sees, over TLS: memory, uploads, and what a restart keeps."""

import asyncio
import contextlib
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.rig import meter
from bench.rig.options import Options
from bench.rig.photos import PhotoServices, photos
from bench.rig.programs import is_installed
from bench.rig.report import summary
from bench.rig.run import check_scratch, started
from bench.rig.services import Unanswered
from bench.small_board import DATA_LIMIT, control_group

CHATS, PHOTOS_A_CHAT = 4, 22
REST_SECONDS = 10


@contextlib.asynccontextmanager
async def _peaks(pid):
    """Gives a list that ends as the gateway's peak, and the peak of it and its children together."""
    peaks = [0, 0]

    async def sample():
        while True:
            now, peak = meter.memory_mib(pid)
            peaks[0] = max(peaks[0], peak)
            peaks[1] = max(peaks[1], peak, now + meter.children_peak_mib(pid))
            await asyncio.sleep(0.01)

    sampler = asyncio.create_task(sample())
    try:
        yield peaks
        await asyncio.sleep(0.05)
    finally:
        sampler.cancel()


async def _each_in_turn(services, chat, sent):
    """How many were answered, before the first that was not."""
    for number, photo in enumerate(sent):
        if not await services.show(chat, photo):
            return number
    return len(sent)


async def _many_small(start, services, small):
    async with start() as run:
        chats, name = run.new_chats(CHATS), f"{CHATS} chats, {PHOTOS_A_CHAT} photos of 300 kB each"
        await services.ask(chats[0])
        before, services.uploaded = run.usage().rss_mib, 0
        async with _peaks(run.pid) as peaks:
            talks = (_each_in_turn(services, chat, small[n::CHATS]) for n, chat in enumerate(chats))
            if sum(await asyncio.gather(*talks)) < len(small) or len(services.seen) < len(small):
                raise Unanswered("not every photo was seen and answered")
        uploaded = services.uploaded
        await services.ask(chats[0])
        await asyncio.sleep(REST_SECONDS)
        return {
            f"{name}: MiB before": before,
            f"{name}: peak MiB": peaks[1],
            f"{name}: MiB {REST_SECONDS} s later": run.usage().rss_mib,
            f"{name}: MB uploaded": uploaded / 1e6,
            f"{name}: uploaded, as a multiple of the photos": uploaded / sum(map(len, small)),
            f"{name}: MB that the next text message uploads": (services.uploaded - uploaded) / 1e6,
        }


async def _under_the_limit(start, services, large):
    answered = 0
    # A gateway that dies ends the block.
    with contextlib.suppress(Unanswered):
        async with start(under=control_group() or DATA_LIMIT) as run:
            (chat,) = run.new_chats(1)
            for photo in large[:10]:
                if not await services.show(chat, photo):
                    break
                answered = len(services.seen)
    return {"Ten 3 MB photos under a limit of 128 MiB: seen and answered": answered}


async def _one_turn(start, services, large):
    name = "Twenty 3 MB photos in one turn"
    async with start() as run:
        (chat,) = run.new_chats(1)
        await services.ask(chat)
        async with _peaks(run.pid) as peaks:
            # They arrive in one poll, as an album does.
            asked = [asyncio.create_task(services.show(chat, photo)) for photo in large]
            if not await asked[-1]:
                raise Unanswered("the photos got no answer")
        for task in asked:
            task.cancel()
        await run.settle()
    figures = {
        f"{name}: photos in the request": services.most_at_once,
        f"{name}: peak MiB of the gateway": peaks[0],
        f"{name}: peak MiB with its children": peaks[1],
        f"{name}: kB of transcript": sum(each.stat().st_size for each in run.home.rglob("*.jsonl")) / 1e3,
    }
    async with start() as run:
        await services.ask(chat)
        return figures | {
            f"{name}: earlier talk kept after a restart (1 is yes)": int(
                b"question1x" in services.last_request
            )
        }


async def _rows(options, programs):
    small = photos(CHATS * PHOTOS_A_CHAT, (1280, 960), 300_000, from_camera=False)
    large = photos(20, (4032, 3024), 3_000_000, from_camera=True)
    rows = []
    for load, sent in ((_many_small, small), (_under_the_limit, large), (_one_turn, large)):
        for program in programs:
            print(f"  {load.__name__.replace('_', ' ').strip()}: {program}", file=sys.stderr)
            with tempfile.TemporaryDirectory(prefix="clawtrio-bench-", dir=options.scratch) as folder:
                async with PhotoServices() as services:
                    start = partial(started, program, options.scratch, home=Path(folder), services=services)
                    try:
                        figures = await load(start, services, sent)
                        rows += [summary(name, program, [value]) for name, value in figures.items()]
                    except Unanswered as error:
                        rows.append({"program": program, "failed": str(error)})
    means = (f"{sum(map(len, each)) / len(each) / 1e6:.2f} MB" for each in (small, large))
    limit = "a control group" if control_group() else "RLIMIT_DATA, which holds for each process apart"
    return [*rows, {"note": f"The photos average {' and '.join(means)}. The limit was set by {limit}."}]


def measure(options=None) -> list[dict]:
    options = options or Options()
    check_scratch(options.scratch)
    programs = [each for each in ("clawtrio", "release") if is_installed(each)]
    return asyncio.run(_rows(options, [each for each in programs if each in (options.programs or programs)]))
