"""The HTTP calls of the durable floor, read with the same parser as the gateway's."""

import ssl
import sys
from collections import defaultdict

import httptools
import orjson
import trio

SYSTEM = {"role": "system", "content": "x" * 12_000}
PORT = int(sys.argv[1].rpartition(":")[2])
TOKENS = sys.argv[2:]
HEAD = b"POST %b HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
TLS = ssl.create_default_context()
idle_streams = []
histories = defaultdict(list)


class Response:
    def __init__(self, receive):
        self.on_body, self.has_ended = receive, False

    def on_message_complete(self):
        self.has_ended = True


async def connect():
    return await trio.open_ssl_over_tcp_stream("127.0.0.1", PORT, ssl_context=TLS)


async def post(path, value, receive):
    stream = idle_streams.pop() if idle_streams else await connect()
    body, response = orjson.dumps(value), Response(receive)
    parser = httptools.HttpResponseParser(response)
    await stream.send_all(HEAD % (path.encode(), len(body), body))
    while not response.has_ended:
        parser.feed_data(await stream.receive_some() or sys.exit("The services hung up."))
    idle_streams.append(stream)


async def call(token, method, params):
    body = bytearray()
    await post(f"/bot{token}/{method}", params, body.extend)
    return orjson.loads(body)["result"]


async def ask_model(message):
    history, parts, unread = histories[message["chat"]["id"]], [], b""

    def receive(data):
        nonlocal unread
        *events, unread = (unread + data).split(b"\n\n")
        for event in events:
            if event != b"data: [DONE]":
                parts.append(orjson.loads(event[6:])["choices"][0]["delta"].get("content", ""))

    history.append({"role": "user", "content": message["text"]})
    await post("/v1/chat/completions", {"stream": True, "messages": [SYSTEM, *history]}, receive)
    history.append({"role": "assistant", "content": "".join(parts)})
    return history[-1]["content"]
