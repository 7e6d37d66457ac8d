"""Looks for a model server that already runs on this host. No key is sent to whatever answers."""

import contextlib
import re
from collections.abc import Mapping
from typing import TypeVar

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.conversation import Cost, ModelInfo
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.providers.endpoint import OPENAI, Endpoint

T = TypeVar("T")

PROBE_SECONDS = 3
MAX_ANSWER_BYTES = 2 * 1024 * 1024
MAX_MODELS_TRIED = 10
# Ollama's default on a host without a large GPU. It cuts a longer prompt without saying so.
OLLAMA_WINDOW = 4096
# In less, the tools' descriptions leave no room for the conversation.
MIN_WINDOW_FOR_TOOLS = 8192


class _Tag(msgspec.Struct, frozen=True):
    name: str
    # Set for a model that Ollama passes on to its cloud.
    remote_host: str | None = None


class _Tags(msgspec.Struct, frozen=True):
    models: tuple[_Tag, ...] | None


class _Shown(msgspec.Struct, frozen=True):
    capabilities: tuple[str, ...] = ("completion",)
    parameters: str = ""


class _Generation(msgspec.Struct, frozen=True):
    n_ctx: int


class _Props(msgspec.Struct, frozen=True):
    default_generation_settings: _Generation
    model_path: str = ""
    model_alias: str = ""
    chat_template_caps: dict[str, object] = {}
    modalities: dict[str, object] = {}


def ollama_url(environment: Mapping[str, str]) -> str:
    return _url(environment.get("OLLAMA_HOST", ""), "11434")


def llama_server_url(environment: Mapping[str, str]) -> str:
    return _url(
        environment.get("LLAMA_ARG_HOST", ""), environment.get("LLAMA_ARG_PORT", "").strip() or "8080"
    )


def _url(host: str, port: str) -> str:
    """The variables say where a server listens, which may be everywhere."""
    host = re.sub(
        r"(^|(?<=//))(0\.0\.0\.0|\[::\]|::$|(?=:\d+$)|$)", "127.0.0.1", host.strip().rstrip("/"), count=1
    )
    if "://" in host:
        return host
    return f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:{port}"


async def find_server(http: HttpClient, environment: Mapping[str, str]) -> Endpoint | None:
    return await _ollama(http, environment) or await _llama_server(http, llama_server_url(environment))


async def _ollama(http: HttpClient, environment: Mapping[str, str]) -> Endpoint | None:
    """The newest model that can chat."""
    url = ollama_url(environment)
    tags = await _ask(http, f"{url}/api/tags", _Tags)
    local = [tag for tag in tags.models or () if not tag.remote_host] if tags else []
    for tag in local[:MAX_MODELS_TRIED]:
        shown = await _ask(http, f"{url}/api/show", _Shown, jsonio.dumps({"model": tag.name}))
        if shown and "completion" in shown.capabilities:
            stated = f"{shown.parameters}\nnum_ctx {environment.get('OLLAMA_CONTEXT_LENGTH', '')}"
            found = re.search(r"^num_ctx +([1-9]\d{0,8})\b", stated, re.MULTILINE)
            window, able = int(found[1]) if found else OLLAMA_WINDOW, shown.capabilities
            return _endpoint("ollama", tag.name, url, window, "tools" in able, "vision" in able)
    return None


async def _llama_server(http: HttpClient, url: str) -> Endpoint | None:
    props = await _ask(http, f"{url}/props", _Props)
    if not props or (window := props.default_generation_settings.n_ctx) <= 0:
        return None
    name = (props.model_alias or props.model_path).rpartition("/")[2].removesuffix(".gguf") or "default"
    tools, vision = props.chat_template_caps.get("supports_tools", True), props.modalities.get("vision")
    return _endpoint("llama-server", name, url, window, bool(tools), bool(vision))


def _endpoint(provider: str, name: str, url: str, window: int, tools: bool, vision: bool) -> Endpoint:
    chat_only = not tools or window < MIN_WINDOW_FOR_TOOLS
    longest = max(min(8192, window // 4), 1)
    info = ModelInfo(provider, name, OPENAI, window, longest, vision, chat_only=chat_only, price=Cost())
    return Endpoint(info, f"{url}/v1")


async def _ask(http: HttpClient, url: str, shape: type[T], body: bytes | None = None) -> T | None:
    with contextlib.suppress(HttpError, ValueError), trio.move_on_after(PROBE_SECONDS):
        reply = await http.request("POST" if body else "GET", url, body=body, max_bytes=MAX_ANSWER_BYTES)
        if reply.status == 200:
            return jsonio.decode(reply.body, shape)
    return None
