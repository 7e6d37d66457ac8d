"""Every HTTP route. The first that matches wins; its module has `async def handle(request)`."""

from collections.abc import Callable

import msgspec

from clawtrio.config import Config


class HttpRoute(msgspec.Struct, frozen=True):
    module: str
    matches: Callable[[Config, str], bool]
    # Skips the Host and Origin checks. Only for a route with a secret of its own, reached through tunnels.
    any_host: bool = False


def _is_hook(config: Config, path: str) -> bool:
    return config.hooks.enabled and f"{path}/".startswith(f"/{config.hooks.path.strip().strip('/')}/")


ROUTES = (
    HttpRoute("healthz", lambda _, path: path == "/healthz"),
    HttpRoute("metrics", lambda _, path: path == "/metrics"),
    HttpRoute("openai", lambda _, path: path in ("/v1/chat/completions", "/v1/models")),
    HttpRoute("canvas", lambda _, path: path.startswith("/__clawdbot__/canvas/"), any_host=True),
    HttpRoute("hooks", _is_hook, any_host=True),
    HttpRoute("dashboard", lambda _, path: path == "/" or path.startswith("/web/")),
)


def find_route(config: Config, path: str) -> HttpRoute | None:
    return next((route for route in ROUTES if route.matches(config, path)), None)
