"""The canvas host. Agents write its pages, so each runs in an origin of its own, apart from the dashboard."""

import errno
import mimetypes

import trio

from clawtrio.config import default_agent_id, resolve_agent
from clawtrio.gateway.nodes.canvas import PREFIX, canvas_in, path_segments, read_page
from clawtrio.gateway.routes.exchange import HttpRefusal, HttpRequest, HttpResponse

_HEADERS = {
    # Without allow-same-origin, a page has no access to this origin's storage, windows or API.
    "Content-Security-Policy": "sandbox allow-scripts allow-forms allow-modals",
    "Referrer-Policy": "no-referrer",
    # A sandboxed page has no origin, so even its own modules and data are cross-origin requests.
    "Access-Control-Allow-Origin": "*",
}


async def handle(request: HttpRequest) -> HttpResponse:
    config = request.gateway.config
    request.allow("GET", "HEAD")
    if not config.canvas_host.enabled:
        raise HttpRefusal(404, "The canvas host is off. Set canvasHost.enabled to true.")
    path = request.path.removeprefix(PREFIX)
    token, _, rest = path.partition("/")
    if canvas := request.api.nodes.canvas_tokens.canvas_of(token):
        path = rest
    else:
        request.authenticate()
        canvas = canvas_in(config, resolve_agent(config, default_agent_id(config)).workspace, is_owner=True)
    names = path_segments(path)
    try:
        content = await trio.to_thread.run_sync(read_page, canvas, names)
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise HttpRefusal(403, f"{error.strerror}. Make it smaller.") from None
        raise HttpRefusal(404, "Not Found") from None
    kind, _ = await trio.to_thread.run_sync(mimetypes.guess_type, f"./{names[-1]}")
    kind = kind or "application/octet-stream"
    return HttpResponse(
        200, content, f"{kind}; charset=utf-8" if kind.startswith("text/") else kind, _HEADERS
    )
