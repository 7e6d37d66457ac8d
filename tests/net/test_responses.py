"""The response reader beside h11, a second reading of the standard."""

import itertools

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.net.responses import MAX_HEAD_BYTES, ResponseReader

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def read(pieces):
    """The status, headers and body once the server has hung up, or None if they are not whole."""
    reader, body = ResponseReader(), b""
    for piece in [*filter(None, pieces), b""]:
        if not (reader.has_ended or reader.is_broken):
            reader.feed(piece)
            body += reader.take_body()
    return (reader.status, reader.headers, body) if reader.has_ended else None


def read_with_h11(raw):
    http, head, body = h11.Connection(h11.CLIENT), None, b""
    http.send(h11.Request(method="GET", target="/", headers=[("Host", "h")]))
    http.receive_data(raw)
    http.receive_data(b"")
    try:
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Response):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
    except h11.RemoteProtocolError:
        return None
    return head.status_code, {name.decode(): value.decode("latin-1") for name, value in head.headers}, body


@st.composite
def responses(draw):
    def one_of(*choices):
        return draw(st.sampled_from(choices))

    parts = draw(st.lists(st.binary(min_size=1, max_size=20), max_size=3))
    body = b"".join(parts)
    lines = [one_of(b"HTTP/1.1 ", b"HTTP/1.0 ") + one_of(b"200 OK", b"200 ", b"200", b"429 Too Many")]
    lines += draw(st.lists(st.sampled_from([b"A: b", b"b:", b"C:\t caf\xe9  ", b"D:x y"]), unique=True))
    match one_of("length", "chunks", "both", "hanging up"):
        case "length":
            lines.append(b"content-LENGTH: %d" % len(body))
        case "chunks" | "both" as framing:
            lines += [b"Transfer-Encoding: chunked", *[b"Content-Length: 1"] * (framing == "both")]
            after_size = one_of(b"", b";name=value", b" ")
            body = b"".join(b"%x%b\r\n%b\r\n" % (len(part), after_size, part) for part in parts)
            body += b"0\r\n" + one_of(b"", b"Trailer: t\r\n") + b"\r\n"
    early = one_of(b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n")
    return early + one_of(b"\r\n", b"\n").join([*lines, b"", b""]) + body


@settings(derandomize=True, deadline=None, max_examples=600)
@given(responses(), st.lists(st.integers(0, 200), max_size=20), st.none() | st.integers(0, 200))
def test_however_a_response_is_split_or_cut_short_it_reads_as_h11_reads_it(raw, cuts, end):
    raw = raw[:end]
    pieces = [raw[start:stop] for start, stop in itertools.pairwise([0, *sorted(cuts), None])]
    assert read(pieces) == read_with_h11(raw)


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.1 204 No Content\r\n\r\n",
        b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
        OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        OK + b"Upgrade: h2\r\nConnection: Upgrade\r\nContent-Length: 2\r\n\r\nab",
        OK + b"Content-Length : 9\r\n\r\nab",
        OK + b"Transfer-Encoding : chunked\r\n\r\n2\r\nab",
        OK + b"X: a\0b\r\nContent-Length: 2\r\n\r\nab",
        OK + b"Folded: a\r\n b\r\nContent-Length: 2\r\n\r\nab",
    ],
)
def test_rare_responses_read_as_h11_reads_them(raw):
    assert read([raw]) == read_with_h11(raw)


@pytest.mark.parametrize("lengths", [b"2, 2", b"2\r\nContent-Length: 2"])
def test_a_length_given_twice_is_refused(lengths):
    reader = ResponseReader()
    reader.feed(OK + b"Content-Length: " + lengths + b"\r\n\r\nab")
    assert (reader.status, reader.is_broken) == (None, True)


@pytest.mark.parametrize(
    ("raw", "reusable"),
    [
        (OK + b"Content-Length: 1\r\n\r\na", True),
        (CHUNKED + b"0\r\n\r\n", True),
        (OK + b"Content-Length: 2\r\n\r\na", False),
        (OK + b"Content-Length: 1\r\n\r\naH", False),
        (OK + b"Content-Length: 1\r\nConnection: close\r\n\r\na", False),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na", False),
    ],
)
def test_only_a_clean_end_leaves_the_connection_for_another_request(raw, reusable):
    reader = ResponseReader()
    reader.feed(raw)
    assert reader.is_reusable is reusable


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (OK + b"X: ", b"x"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (CHUNKED + b"1;", b"x"),
        (CHUNKED + b"0\r\nX: ", b"x"),
    ],
    ids=["header", "interim responses", "chunk extension", "trailer"],
)
def test_nothing_but_the_body_may_go_on_and_on(start, repeated):
    reader = ResponseReader()
    reader.feed(start + repeated)
    reader.feed(repeated * (MAX_HEAD_BYTES // len(repeated) + 1))
    assert reader.is_broken
