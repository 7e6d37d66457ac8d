"""A system's bundle and folder of certificates, which OpenSSL's own variables stand in for here."""

import shutil
import socket
import ssl
import subprocess

import pytest
import trustme

from clawtrio.net.certificates import system_context
from tests.fakes.server import FakeServer
from tests.support.services import require

AUTHORITIES = {name: trustme.CA() for name in "abc"}


def is_trusted(context, authority, name="127.0.0.1"):
    served = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(served)
    with FakeServer(tls=served) as server, socket.create_connection(("127.0.0.1", server.port)) as tcp:
        try:
            context.wrap_socket(tcp, server_hostname="127.0.0.1").close()
        except ssl.SSLCertVerificationError:
            return False
    return True


@pytest.mark.parametrize(
    ("bundled", "hashed", "unhashed", "held_at_first"),
    [
        ("ab", "ab", "c", 0),
        ("a", "ab", "", 0),
        ("ab", "a", "", 2),
        ("ab", "", "ab", 2),
        ("ab", "", "", 2),
        ("", "ab", "", 0),
    ],
)
def test_both_places_are_trusted_and_the_bundle_is_held_only_if_it_adds_something(
    tmp_path, monkeypatch, bundled, hashed, unhashed, held_at_first
):
    bundle, folder = tmp_path / "bundle.crt", tmp_path / "certs"
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    for name in bundled:
        with bundle.open("ab") as file:
            file.write(b"# A comment\n" + AUTHORITIES[name].cert_pem.bytes())
    for name in hashed + unhashed:
        folder.mkdir(exist_ok=True)
        AUTHORITIES[name].cert_pem.write_to_path(folder / f"{name}.pem")
        if name in hashed:
            subprocess.run([require(shutil.which("openssl"), "openssl"), "rehash", folder], check=True)

    context = system_context()

    assert context.cert_store_stats()["x509"] == held_at_first
    assert [name for name, each in AUTHORITIES.items() if is_trusted(context, each)] == ["a", "b"]
    assert not is_trusted(context, AUTHORITIES["a"], "other.test")
