"""Clients for a gateway's WebSocket and HTTP API."""

import http.client
import json
import time

import msgspec
import pytest

from clawtrio.gateway.auth.connect import ConnectParams
from clawtrio.gateway.auth.signature import prove
from clawtrio.gateway.client import Client, connect_params
from clawtrio.gateway.client.json_socket import Closed, JsonSocket
from clawtrio.protocol import ApiError


class Api(Client):
    """A blocking client that keeps every event, and loses no response to a request that overlaps."""

    def __init__(self, port, headers=None):
        super().__init__(JsonSocket(f"ws://127.0.0.1:{port}", 30, headers))
        self.frames = []
        self._early = []
        self.nonce = self.receive()["payload"]["nonce"]

    def params(self, token, identity=None, **overrides):
        """Of `connect`. `identity` is the file of a device's key, made if it is absent."""
        params = {**connect_params({"token": token}), **overrides}
        if identity:
            params["device"] = msgspec.to_builtins(
                prove(msgspec.convert(params, ConnectParams), self.nonce, identity)
            )
        return params

    def login(self, token, **overrides):
        self.hello = self.call("connect", self.params(token, **overrides))
        return self

    def receive(self, timeout=30):
        frame = super().receive(timeout)
        self.frames.append(frame)
        if frame["type"] == "res":
            self._early.append(frame)
        return frame

    def response(self, request_id, *, timeout=30):
        return self.payload_of(self.frame(request_id, timeout))

    def frame(self, request_id, timeout=30):
        deadline = time.monotonic() + timeout
        while not (found := [frame for frame in self._early if frame["id"] == request_id]):
            self.receive(deadline - time.monotonic())
        self._early.remove(found[0])
        return found[0]

    def refusal(self, method, params=None):
        """The Failure of a call that must fail."""
        with pytest.raises(ApiError) as caught:
            self.call(method, params)
        return caught.value.failure

    def events(self, name):
        """The payloads seen so far."""
        return [frame.get("payload") for frame in self.frames if frame.get("event") == name]

    def event(self, name, /, **fields):
        """Wait for an event whose payload has these fields. One that came earlier counts."""
        deadline = time.monotonic() + 30
        while not (found := [each for each in self.events(name) if fields.items() <= each.items()]):
            self.receive(deadline - time.monotonic())
        return found[0]

    def closed(self):
        """Read until the gateway hangs up, and return the code and the reason."""
        with pytest.raises(Closed) as caught:
            while True:
                self.receive()
        return caught.value.code, caught.value.reason

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def fetch(port, method, path, body=None, headers=None):
    """Return the response, with `text` read. A body that is not bytes is sent as JSON."""
    if not (body is None or isinstance(body, bytes)):
        body = json.dumps(body).encode()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()
