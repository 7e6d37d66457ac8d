"""A server that keeps to Trio's mock clock, which would jump past one in a thread."""

from contextlib import suppress

import trio

from clawtrio.net.dial import Dialer

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"


def head(body, status=200, more=""):
    return f"HTTP/1.1 {status} -\r\nConnection: close\r\n{more}Content-Length: {len(body)}\r\n\r\n".encode()


class SlowServer:
    """Takes every connection, to whatever address and with TLS left out, on a pair of sockets.

    Each follows the next of `scripts`, and the last one repeats. A step is bytes to send or seconds to wait.
    """

    def __init__(self, monkeypatch, nursery):
        self.scripts = []
        self.connected_at = []
        self._nursery = nursery
        monkeypatch.setattr(Dialer, "connect", self._connect)
        monkeypatch.setattr(Dialer, "secure", self._leave_plain)

    async def _connect(self, origin, *_):
        client, server = map(trio.SocketStream, trio.socket.socketpair())
        script = self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]
        self.connected_at.append(trio.current_time())
        self._nursery.start_soon(self._follow, script, server)
        return client

    async def _leave_plain(self, tcp, origin):
        return None

    async def _follow(self, script, stream):
        async with stream:
            with suppress(trio.BrokenResourceError):
                await stream.receive_some()
                for step in script:
                    await (stream.send_all(step) if isinstance(step, bytes) else trio.sleep(step))
