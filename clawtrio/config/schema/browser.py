"""`browser`. The tool exists only where the config has this section."""

from clawtrio.config.schema.base import Amount, LocalPath, Port, Positive, Section, SharedWith, Trimmed


class Browser(Section, frozen=True, kw_only=True):
    unsupported = (
        "controlUrl controlToken remoteCdpTimeoutMs remoteCdpHandshakeTimeoutMs color attachOnly "
        "defaultProfile snapshotDefaults profiles"
    )
    harmless = {"attachOnly": (False,), "defaultProfile": ("clawd",)}

    enabled: bool = True
    executable_path: LocalPath | None = None
    headless: bool = True
    no_sandbox: bool = False
    cdp_url: Trimmed | None = None
    proxy_port: Port = 0
    max_running: Positive = 2
    idle_minutes: Amount = 5
    timeout_seconds: Positive = 60
    allow_hosts: tuple[Trimmed, ...] = ()
    allow_private_network: bool = False
    allow_files: bool = False
    # Who gets `cdpUrl`, `allowHosts` and `allowPrivateNetwork`.
    shared_with: SharedWith = "owner"

    def __repr__(self) -> str:
        # `cdpUrl` may hold a token.
        return "Browser(<hidden>)"
