"""The dashboard's static files. They hold no data, so anybody may fetch them; the API asks for the token."""

import zlib
from functools import cache
from pathlib import Path

import trio

from clawtrio.gateway.routes.exchange import HttpRefusal, HttpRequest, HttpResponse

_FOLDER = Path(__file__).parents[1] / "web"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


async def handle(request: HttpRequest) -> HttpResponse:
    request.allow("GET", "HEAD")
    if not request.gateway.config.gateway.control_ui.enabled:
        raise HttpRefusal(404, "The dashboard is off. Set gateway.controlUi.enabled to true.")
    content_type, body = await trio.to_thread.run_sync(_read, request.path)
    headers = {**_HEADERS, "ETag": f'"{zlib.crc32(body):x}-{len(body):x}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return HttpResponse(304, b"", content_type, headers)
    return HttpResponse(200, body, content_type, headers)


def _read(url_path: str) -> tuple[str, bytes]:
    if not (path := _files().get(url_path)):
        raise HttpRefusal(404, "Not Found")
    return f"{_TYPES[path.suffix]}; charset=utf-8", path.read_bytes()


@cache
def _files() -> dict[str, Path]:
    """A request only picks from this table, so its text never becomes a path."""
    parts = (path for path in _FOLDER.rglob("*") if path.suffix in _TYPES and path.suffix != ".html")
    return {"/": _FOLDER / "index.html", **{f"/web/{path.relative_to(_FOLDER)}": path for path in parts}}
