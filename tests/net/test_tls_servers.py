"""The HTTP client against `openssl s_server`, which can change its keys on request, as Python cannot."""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest
import trio
import trustme

from clawtrio.net.http import HttpClient, HttpError
from tests.support.services import require

HEAD = b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n"


class OpenSslServer:
    """It sends what is typed to it, and prints what it receives. A line of one letter is a command."""

    def __init__(self, process):
        self.process, self.url = process, ""
        self._printed = b""

    async def read_until(self, mark):
        while mark not in self._printed:
            more = await self.process.stdout.receive_some()
            assert more, self._printed
            self._printed += more
        before, _, self._printed = self._printed.partition(mark)
        return before

    async def type(self, text):
        await self.process.stdin.send_all(text)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(tmp_path / "ca.pem"))
    stdbuf, openssl = (require(shutil.which(name), name) for name in ("stdbuf", "openssl"))

    @asynccontextmanager
    async def serve(*options):
        command = [stdbuf, "-o0", openssl, "s_server", "-accept", "127.0.0.1:0", "-cert", "server.pem"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = await trio.lowlevel.open_process([*command, *options], cwd=tmp_path, **pipes)
        try:
            server = OpenSslServer(process)
            await server.read_until(b"ACCEPT ")
            server.url = "https://" + (await server.read_until(b"\n")).decode()
            async with HttpClient() as client:
                yield server, client
        finally:
            process.kill()
            await process.wait()
            await process.stdio.aclose()

    return serve


async def start_response(server, client, head):
    async def answer():
        await server.read_until(b"GET / ")
        await server.type(head + b"abc")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        response = await client.start("GET", server.url)
    assert await response.receive_some() == b"abc"
    return response


@pytest.mark.parametrize(("version", "command"), [("-tls1_2", b"r\n"), ("-tls1_3", b"K\n")])
async def test_keys_may_change_within_a_body_and_the_connection_is_used_again(serve, version, command):
    async with serve(version, "-msg", "-naccept", "1") as (server, client):

        async def change_keys_and_finish():
            await server.type(command)
            await server.read_until(b"SSL_do_handshake -> 1")
            # TLS 1.2 takes no data until it has renegotiated, which ends with a message from each side.
            for _ in range(2 if version == "-tls1_2" else 0):
                await server.read_until(b"Finished")
            await server.type(b"def")

        for _ in range(2):
            with await start_response(server, client, HEAD) as response:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(change_keys_and_finish)
                    assert await response.read() == b"def"


@pytest.mark.parametrize("head", [HEAD, b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n6\r\n"])
async def test_a_body_that_is_cut_with_no_notice_is_an_error(serve, head):
    async with serve() as (server, client):
        with await start_response(server, client, head) as response:
            server.process.kill()
            with pytest.raises(HttpError, match="incomplete"):
                await response.read()
