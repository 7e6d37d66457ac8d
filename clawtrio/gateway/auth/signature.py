"""A device's Ed25519 identity. `verifies` and `prove` import the library on first use, so they block."""

import base64
import hashlib
from pathlib import Path

import msgspec

from clawtrio import jsonio
from clawtrio.clock import now_ms
from clawtrio.errors import UserError
from clawtrio.files import decode_text, write_atomic
from clawtrio.gateway.auth.connect import ConnectParams, DeviceProof

_KEY_BYTES = 32


class _Identity(msgspec.Struct, frozen=True, rename="camel"):
    """Clawdbot's `identity/device.json`."""

    version: int
    device_id: str
    public_key_pem: str
    private_key_pem: str
    created_at_ms: int = 0


def to_base64url(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


def from_base64url(text: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return b""


def raw_key(text: str) -> bytes:
    """A public key's bytes, from base64url or from PEM, in which they come last."""
    return (
        from_base64url(text.split("-----")[2])[-_KEY_BYTES:]
        if text.count("-----") == 4
        else from_base64url(text)
    )


def device_id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def signed_text(connect: ConnectParams, device: DeviceProof) -> bytes:
    fields = [device.id, connect.client.id, connect.client.mode, connect.role, ",".join(connect.scopes)]
    fields += [str(device.signed_at), connect.auth.token or ""]
    return "|".join(["v2", *fields, device.nonce] if device.nonce else ["v1", *fields]).encode()


def verifies(connect: ConnectParams, device: DeviceProof) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(raw_key(device.public_key))
        key.verify(from_base64url(device.signature), signed_text(connect, device))
    except (InvalidSignature, ValueError):
        return False
    return True


def prove(connect: ConnectParams, nonce: str | None, identity_file: Path) -> DeviceProof:
    """Sign with the key in `identity_file`, which is made if it is absent."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    if not identity_file.exists():
        new = Ed25519PrivateKey.generate()
        public = new.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        private = new.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        made = _Identity(1, device_id(raw_key(public.decode())), public.decode(), private.decode(), now_ms())
        write_atomic(identity_file, jsonio.encode(made))
    try:
        stored = jsonio.decode(decode_text(identity_file.read_bytes()), _Identity)
        key = serialization.load_pem_private_key(stored.private_key_pem.encode(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UserError(f"{identity_file} holds no usable key. Delete it, and pair this device again.")
    raw = key.public_key().public_bytes_raw()
    device = DeviceProof(
        id=device_id(raw), public_key=to_base64url(raw), signature="", signed_at=now_ms(), nonce=nonce
    )
    return msgspec.structs.replace(device, signature=to_base64url(key.sign(signed_text(connect, device))))
