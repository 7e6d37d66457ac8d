"""One request to one model with one key."""

import contextlib
import functools
import ipaddress

import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.conversation import AssistantMessage, Message, ModelRequest
from clawtrio.net.backoff import retry_after
from clawtrio.net.http import HttpClient, HttpError, StreamedResponse
from clawtrio.net.sse import EventStream
from clawtrio.net.urls import split_url
from clawtrio.ports import ModelFault, TextSink
from clawtrio.providers import faults, history
from clawtrio.providers.apis import model_api
from clawtrio.providers.apis.reply import Reader
from clawtrio.providers.endpoint import Endpoint, Key
from clawtrio.providers.faults import Failure

# A hosted model may think in silence for minutes. A Pi reads a long prompt at a few tokens a second.
STALL_SECONDS = 300
LOCAL_STALL_SECONDS = 1800
MAX_ATTEMPT_SECONDS = 3600
# How long a whole reply waits for the usage figures and the end of the body that should follow it.
TAIL_SECONDS = 5
MAX_STREAM_BYTES = 64 * 1024 * 1024
MAX_ERROR_BYTES = 256 * 1024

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
    while True:  # Each round takes something out, so there are at most four.
        try:
            return await _exchange(http, endpoint, key, request, sink)
        except Failure as failure:
            if (fewer := _without_what_was_refused(request.messages, failure)) == request.messages:
                raise
        request = replace(request, messages=fewer)


def _without_what_was_refused(messages: tuple[Message, ...], failure: Failure) -> tuple[Message, ...]:
    """The messages without the parts that the server refused, which would fail every later turn too."""
    if failure.fault == "request":
        # Thinking stops verifying once the account or the history before it has changed.
        if "signature" in failure.detail:
            return history.without_thinking(messages)
        # An image is refused if it is damaged, or over 8,000 pixels long.
        if "image" in failure.detail.lower():
            return history.without_oldest_images(messages)
    return messages


async def _exchange(
    http: HttpClient, endpoint: Endpoint, key: Key, request: ModelRequest, sink: TextSink
) -> AssistantMessage:
    api = model_api(endpoint.info.api)
    headers = {"content-type": "application/json", **api.headers(endpoint, key), **endpoint.headers}
    body = jsonio.dumps(api.body(endpoint, request))
    reader = api.reader(endpoint)
    stall = LOCAL_STALL_SECONDS if _is_local(endpoint.base_url) else STALL_SECONDS
    sink.begin()
    try:
        with trio.move_on_after(MAX_ATTEMPT_SECONDS) as limit:
            async with http.stream(
                "POST", api.url(endpoint), headers=headers, body=body, timeout=stall
            ) as reply:
                if reply.status != 200 or "event-stream" not in reply.headers.get(
                    "content-type", "event-stream"
                ):
                    raise await _failure_of(reply)
                await _read(reply, reader, sink, limit)
        if limit.cancelled_caught and not (reader.finished or reader.closed):
            raise Failure("timeout", f"no whole reply in {MAX_ATTEMPT_SECONDS} s")
    except HttpError as error:
        if not reader.finished:
            raise Failure(_FAULTS.get(error.fault, "request"), str(error)) from None
    return reader.message()


async def _read(reply: StreamedResponse, reader: Reader, sink: TextSink, limit: trio.CancelScope) -> None:
    events, size = EventStream(), 0
    while chunk := await reply.receive_some():
        size += len(chunk)
        if size > MAX_STREAM_BYTES:
            raise Failure("request", f"the reply is over {MAX_STREAM_BYTES:,} bytes")
        try:
            text = "".join([reader.feed(data) for data in events.feed(chunk) if data and not reader.closed])
        except (ValueError, RecursionError):
            raise Failure("server", "its stream is not in the form of the configured api") from None
        if text:
            sink.text(text)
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
def _is_local(base_url: str) -> bool:
    origin = split_url(base_url)[0]
    try:
        return not ipaddress.ip_address(origin.host).is_global
    except ValueError:
        return not origin.tls or origin.host == "localhost"
