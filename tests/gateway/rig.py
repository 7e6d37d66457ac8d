"""The API's own code on streams in memory, so that a test can hold the clock and choose a peer's address."""

import contextlib
import json
from types import SimpleNamespace

import msgspec
import trio
import trio.testing
from trio_websocket import ConnectionClosed, wrap_client_stream

from clawtrio.app import Core, make_gateway
from clawtrio.config import Paths, config_from_dict
from clawtrio.gateway.api import Api
from clawtrio.gateway.auth.connect import ConnectParams
from clawtrio.gateway.auth.secret import Secret
from clawtrio.gateway.auth.sign_in_codes import SignInCodes
from clawtrio.gateway.auth.signature import prove
from clawtrio.gateway.client import connect_params
from clawtrio.gateway.server.http import HttpServer
from clawtrio.journal.database import Journal
from clawtrio.journal.schema import journal_path
from clawtrio.runtime.snapshot import Snapshot
from tests.gateway.kit import TOKEN, fresh

LOCAL, REMOTE = "127.0.0.1", "192.0.2.1"


class Rig:
    def __init__(self, tmp_path, nursery):
        settings = {"gateway": {"http": {"endpoints": {"chatCompletions": {"enabled": True}}}}}
        config = config_from_dict(settings, Paths(tmp_path, tmp_path / "config", tmp_path), environ={})
        core = Core(Snapshot(config, None), Journal(journal_path(tmp_path)), None, None)
        self.gateway = make_gateway(core, SimpleNamespace(listeners=[]), None)
        self.api = Api(
            self.gateway,
            nursery,
            hosts=[LOCAL],
            port=1,
            secret=Secret("token", TOKEN),
            sign_in_codes=SignInCodes(),
        )
        self.server = HttpServer(self.api)

    def stream(self, address=LOCAL):
        """It buffers nothing, so a client that does not read holds up the writer at once."""
        ours, theirs = trio.testing.lockstep_stream_pair()
        theirs.socket = SimpleNamespace(
            getpeername=lambda: (address, 1), close=theirs.receive_stream._lbq.close_receiver
        )

        async def serve():
            async with theirs:
                await self.server.serve(theirs)

        self.api.nursery.start_soon(serve)
        return ours

    async def socket(self, address=LOCAL):
        stream = self.stream(address)
        return await wrap_client_stream(self.api.nursery, stream, "localhost", "/", max_message_size=2**25)

    async def client(self, *, login=True):
        """A bare WebSocket, which reads only when the test does."""
        made = await self.socket()
        await made.get_message()
        if login:
            frame = {
                "type": "req",
                "id": "1",
                "method": "connect",
                "params": connect_params({"token": TOKEN}),
            }
            await made.send_message(json.dumps(frame))
            assert json.loads(await made.get_message())["ok"]
        return made

    async def caller(self, address=LOCAL, identity=None, **overrides):
        """`hello` is the response to its `connect`. `identity` is the file of a device's key."""
        caller = Caller(await self.socket(address))
        self.api.nursery.start_soon(caller.read)
        params = {**connect_params({"token": TOKEN}), **overrides}
        nonce = (await caller.next_event("connect.challenge"))["nonce"]
        if identity:
            params["device"] = msgspec.to_builtins(
                prove(msgspec.convert(params, ConnectParams), nonce, identity)
            )
            caller.id = params["device"]["id"]
        caller.hello = await caller.call("connect", params)
        return caller


class Caller:
    """A client that reads all the time, so that a test can tell what has not been answered yet."""

    def __init__(self, socket):
        self.socket = socket
        self.responses, self.events = {}, []
        self._arrival = trio.lowlevel.ParkingLot()

    async def read(self):
        with contextlib.suppress(ConnectionClosed):
            while frame := json.loads(await self.socket.get_message()):
                if frame["type"] == "res":
                    self.responses[frame["id"]] = frame
                else:
                    self.events.append(frame)
                self._arrival.unpark_all()

    async def request(self, method, params=None, request_id=None):
        frame = {"type": "req", "id": request_id or fresh(), "method": method, "params": params}
        await self.socket.send_message(json.dumps(frame))
        return frame["id"]

    async def response(self, request_id):
        while request_id not in self.responses:
            await self._arrival.park()
        return self.responses.pop(request_id)

    async def call(self, method, params=None, request_id=None):
        return await self.response(await self.request(method, params, request_id))

    async def next_event(self, name):
        while not (found := [frame for frame in self.events if frame["event"] == name]):
            await self._arrival.park()
        self.events.remove(found[0])
        return found[0]["payload"]


async def pass_time(clock, seconds):
    await trio.testing.wait_all_tasks_blocked()
    clock.jump(seconds)
    await trio.testing.wait_all_tasks_blocked()
