import os
import ssl

import pytest
import trio
import trio.testing
import trustme

from clawtrio.net.transport import MAX_PAUSE_SECONDS, TlsTransport, Transport


@pytest.fixture
async def pair():
    ours, theirs = map(trio.SocketStream, trio.socket.socketpair())
    transport = Transport(ours)
    async with theirs:
        yield transport, theirs
    transport.close()


async def read_trickle(paced, theirs, count):
    async def trickle():
        for _ in range(count):
            await trio.sleep(0.01)
            await theirs.send_all(b"x")

    pieces, started = [], trio.current_time()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trickle)
        while sum(map(len, pieces)) < count:
            pieces.append(await paced.receive_some(1000))
    return len(pieces), trio.current_time() - started - count * 0.01


async def test_a_trickle_is_read_in_few_pieces_and_hardly_late(autojump_clock, pair):
    pair[0].pace(True)
    reads, lateness = await read_trickle(*pair, 500)
    assert reads < 60
    assert lateness <= MAX_PAUSE_SECONDS + 1e-6


async def test_the_next_answer_on_the_connection_is_not_paced(autojump_clock, pair):
    paced, theirs = pair
    paced.pace(True)
    await read_trickle(paced, theirs, 50)
    paced.pace(False)
    reads, lateness = await read_trickle(paced, theirs, 50)
    assert (reads, round(lateness, 6)) == (50, 0)


async def test_a_backlog_is_read_without_a_pause(autojump_clock, pair):
    paced, theirs = pair
    paced.pace(True)
    for _ in range(50):
        await theirs.send_all(bytes(2**14))
        await paced.receive_some(2**16)
    assert trio.current_time() == 0


async def test_a_read_gives_way_even_when_bytes_are_waiting(pair):
    ours, theirs = pair
    await theirs.send_all(b"x")
    with trio.testing.assert_checkpoints():
        assert await ours.receive_some(10) == b"x"


async def test_a_cancelled_task_sends_nothing(pair):
    ours, theirs = pair
    with trio.move_on_after(0):
        await ours.send_all(b"x")
    assert not theirs.socket.is_readable()


@pytest.fixture(params=[ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def secured(pair, request):
    """Our end, and Trio's own TLS as the server's."""
    authority = trustme.CA()
    client, server = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(client)
    authority.issue_cert("example.test").configure_cert(server)
    server.maximum_version = request.param
    ours = TlsTransport(pair[0], client, "example.test")
    theirs = trio.SSLStream(pair[1], server, server_side=True, https_compatible=True)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(theirs.do_handshake)
        await ours.do_handshake()
    return ours, theirs


@pytest.mark.parametrize("max_bytes", [1000, 2**16])
async def test_more_than_the_socket_holds_goes_there_and_back(secured, max_bytes):
    ours, theirs = secured
    sent, received = os.urandom(2**21), bytearray()

    async def echo():
        whole = bytearray()
        while len(whole) < len(sent):
            whole += await theirs.receive_some()
        await theirs.send_all(whole)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(echo)
        await ours.send_all(sent)
        while len(received) < len(sent):
            received += (piece := await ours.receive_some(max_bytes))
            assert 0 < len(piece) <= max_bytes
    assert received == sent


async def test_records_that_arrived_together_are_read_together_and_the_rest_is_not_overlooked(secured):
    ours, theirs = secured
    for record in (b"one ", b"two ", b"three"):
        await theirs.send_all(record)
    assert await ours.receive_some(10) == b"one two th"
    assert ours.is_readable()
    assert await ours.receive_some(10) == b"ree"
    assert not ours.is_readable()


@pytest.mark.parametrize("with_notice", [True, False])
async def test_the_end_follows_the_last_record(secured, with_notice):
    ours, theirs = secured
    await theirs.send_all(b"last")
    async with trio.open_nursery() as nursery:
        # The notice leaves the socket open, so only TLS can tell that nothing will follow.
        nursery.start_soon(theirs.unwrap if with_notice else theirs.transport_stream.send_eof)
        await trio.testing.wait_all_tasks_blocked()
        assert await ours.receive_some(100) == b"last"
        assert ours.is_readable()
        assert await ours.receive_some(100) == b""
        nursery.cancel_scope.cancel()


async def test_a_damaged_record_fails_after_those_before_it(secured):
    ours, theirs = secured
    await theirs.send_all(b"sound")
    await theirs.transport_stream.send_all(b"\x17\x03\x03\x00\x20" + bytes(32))
    assert await ours.receive_some(100) == b"sound"
    assert ours.is_readable()
    with pytest.raises(ConnectionError):
        await ours.receive_some(100)


async def test_a_server_that_hangs_up_fails_the_handshake(pair):
    await pair[1].send_eof()
    with pytest.raises(ConnectionError):
        await TlsTransport(pair[0], ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "example.test").do_handshake()


async def test_closing_fails_those_who_wait_and_those_who_come_later(pair):
    ours = pair[0]

    async def fails(step, argument):
        with pytest.raises(ConnectionError):
            await step(argument)

    with trio.fail_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fails, ours.receive_some, 10)
            nursery.start_soon(fails, ours.send_all, bytes(2**23))
            await trio.testing.wait_all_tasks_blocked()
            ours.close()
    await fails(ours.receive_some, 10)
