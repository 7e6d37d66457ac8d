"""One request to one model with one key."""

import contextlib
import functools
import ipaddress

import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.conversation import AssistantMessage, ModelRequest, any_has_images
from clawtrio.heap import give_back_memory
from clawtrio.net.backoff import retry_after
from clawtrio.net.http import HttpClient, HttpError, StreamedResponse
from clawtrio.net.urls import split_url
from clawtrio.ports import ModelFault, TextSink
from clawtrio.providers import faults, refusals
from clawtrio.providers.apis import ModelApi, model_api, tool_schemas
from clawtrio.providers.apis.reply import Reader
from clawtrio.providers.apis.wire import SurrogateJoiner
from clawtrio.providers.endpoint import Endpoint, Key
from clawtrio.providers.faults import Failure, Garbled

# A hosted model may think in silence for minutes. A Pi reads a long prompt at a few tokens a second.
STALL_SECONDS = 300
LOCAL_STALL_SECONDS = 1800
MAX_ATTEMPT_SECONDS = 3600
# How long a whole reply waits for the usage figures and the end of the body that should follow it.
TAIL_SECONDS = 5
MAX_STREAM_BYTES = 64 * 1024 * 1024
MAX_ERROR_BYTES = 256 * 1024
MAX_GARBLED_REPLIES = 3
MAX_UNREAD_PICTURES = 3

_FAULTS: dict[str, ModelFault] = {
    "unreachable": "unreachable",
    "tls": "unreachable",
    "timeout": "timeout",
    "dropped": "server",
}


async def attempt(
    http: HttpClient, endpoint: Endpoint, key: Key, request: ModelRequest, sink: TextSink
) -> AssistantMessage:
    """Raises Failure."""
    limits = model_api(endpoint.info.api).tool_limits
    # A fallback is handed the first model's tools, and Ollama refuses them for a model that takes none.
    tools = () if endpoint.info.chat_only else request.tools
    request = replace(request, tools=tool_schemas.acceptable(tools, limits, endpoint.info.ref))
    if request.is_greedy:
        endpoint = replace(endpoint, temperature=0)
    variant = refused = first = refusals.first_variant(endpoint, request)
    garbled = unread = 0
    while True:
        try:
            message = await _exchange(http, variant.endpoint, key, variant.request, sink)
        except Garbled:
            garbled += 1
            if garbled == MAX_GARBLED_REPLIES:
                raise
        except OSError as error:
            # A picture's file went while it was being sent. The next request has a note in its place.
            unread += 1
            if unread == MAX_UNREAD_PICTURES:
                raise Failure(
                    "request", f"a picture cannot be read ({error.strerror or 'it shrank'})"
                ) from None
        except Failure as failure:
            if not (changed := refusals.next_variant(variant, failure)):
                raise
            refused, variant = variant, changed
        else:
            if variant is not first:
                refusals.remember(first, refused, variant)
            return message


def _headers(api: ModelApi, endpoint: Endpoint, key: Key) -> dict[str, str]:
    """A configured header replaces the API's own, except that a list of beta features adds to it."""
    headers = {"content-type": "application/json", **api.headers(endpoint, key)}
    for name, value in endpoint.headers.items():
        headers[name] = f"{headers[name]},{value}" if name.endswith("-beta") and name in headers else value
    return headers


async def _exchange(
    http: HttpClient, endpoint: Endpoint, key: Key, request: ModelRequest, sink: TextSink
) -> AssistantMessage:
    api = model_api(endpoint.info.api)
    headers = _headers(api, endpoint, key)
    marked = None
    if any_has_images(request.messages):
        from clawtrio.providers.pictures import mark_pictures

        marked = await mark_pictures(request, endpoint.info, api.picture_limits)
    fields = api.body(endpoint, marked.request if marked else request)
    json, reader = jsonio.dumps(fields), api.reader(endpoint, fields)
    body = marked.body(json) if marked else json
    stall = min(
        LOCAL_STALL_SECONDS if is_local_address(endpoint.base_url) else STALL_SECONDS, request.max_silence
    )
    sink.begin()
    is_billed = False
    try:
        with trio.move_on_after(MAX_ATTEMPT_SECONDS) as limit:
            with request.awaiting_server():
                reply = await http.start("POST", api.url(endpoint), headers=headers, body=body, timeout=stall)
            with reply:
                if reply.status != 200 or api.stream_type not in reply.headers.get(
                    "content-type", api.stream_type
                ):
                    raise await _failure_of(reply)
                await _read(request, reply, api, reader, sink, limit)
        if limit.cancelled_caught and not (reader.finished or reader.closed):
            raise Failure("timeout", f"no whole reply in {MAX_ATTEMPT_SECONDS} s")
    except HttpError as error:
        if not reader.finished:
            raise Failure(_FAULTS.get(error.fault, "request"), str(error)) from None
    except trio.Cancelled:
        is_billed = True
        raise
    finally:
        if marked:
            give_back_memory()
        if request.on_billed and ((output := reader.output()) or is_billed or reader.finished):
            request.on_billed((endpoint.info, output))
    return reader.message()


async def _read(
    request: ModelRequest,
    reply: StreamedResponse,
    api: ModelApi,
    reader: Reader,
    sink: TextSink,
    limit: trio.CancelScope,
) -> None:
    events, mend, size = api.framing(), SurrogateJoiner().mend, 0
    while True:
        with contextlib.nullcontext() if reply.has_arrived else request.awaiting_server():
            if not (chunk := await reply.receive_some()):
                return
        size += len(chunk)
        if size > MAX_STREAM_BYTES:
            raise Failure("request", f"the reply is over {MAX_STREAM_BYTES:,} bytes")
        try:
            text = "".join(
                [reader.feed(mend(data)) for data in events.feed(chunk) if data and not reader.closed]
            )
        except (ValueError, RecursionError):
            raise Failure("server", "its stream is not in the form of the configured api") from None
        if text:
            sink.text(text)
        if reply.has_arrived:
            return
        if reader.finished or reader.closed:
            limit.deadline = min(limit.deadline, trio.current_time() + TAIL_SECONDS)


async def _failure_of(reply: StreamedResponse) -> Failure:
    body = b""
    with contextlib.suppress(HttpError), trio.move_on_after(TAIL_SECONDS):
        body = await reply.read(MAX_ERROR_BYTES)
    failure = faults.from_response(reply.status, body, retry_after(reply.headers))
    if reply.status < 400 and not failure.detail:
        failure.detail = "the answer is not an event stream; check the provider's baseUrl"
    return failure


@functools.lru_cache(maxsize=64)
def is_local_address(base_url: str) -> bool:
    origin = split_url(base_url)[0]
    try:
        return not ipaddress.ip_address(origin.host).is_global
    except ValueError:
        return not origin.tls or origin.host == "localhost"
