"""The local services' certificate, and how a program comes to trust it beside the system's."""

import functools
import ssl
import subprocess
import tempfile
from pathlib import Path

import trustme


class Certificates:
    def __init__(self):
        authority, self.server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self.server)
        self._folder = tempfile.TemporaryDirectory(prefix="clawtrio-bench-")
        own, bundle, hashed = (Path(self._folder.name, name) for name in ("own.pem", "all.pem", "hashed"))
        system = ssl.get_default_verify_paths()
        own.write_bytes(authority.cert_pem.bytes())
        bundle.write_bytes((Path(system.cafile).read_bytes() if system.cafile else b"") + own.read_bytes())
        hashed.mkdir()
        for path in Path(system.capath).iterdir() if system.capath else ():
            (hashed / path.name).symlink_to(path)
        name = subprocess.check_output(["openssl", "x509", "-hash", "-noout", "-in", own], text=True)
        (hashed / f"{name.strip()}.0").symlink_to(own)
        # OpenSSL reads a hashed folder one certificate at a time, as it needs them. So a program loads
        # what it would with no variable set, whether that is the system's whole bundle or not.
        self.for_openssl = {"SSL_CERT_DIR": str(hashed)}
        # httpx loads the whole of certifi's bundle, for which this one stands in.
        self.for_httpx = {"SSL_CERT_FILE": str(bundle)}
        self.for_node = {"NODE_EXTRA_CA_CERTS": str(own)}


certificates = functools.cache(Certificates)
