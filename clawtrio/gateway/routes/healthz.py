"""`/healthz`: whether the gateway and its journal answer. It needs no secret, and tells nothing else."""

import trio

from clawtrio.gateway.routes.exchange import HttpRequest, HttpResponse, json_response

JOURNAL_SECONDS = 5


async def handle(request: HttpRequest) -> HttpResponse:
    request.allow("GET", "HEAD")
    with trio.move_on_after(JOURNAL_SECONDS):
        await request.gateway.queue.read(lambda db: db.execute("SELECT 1").fetchone())
        return json_response({"ok": True})
    return json_response({"ok": False}, 503)
