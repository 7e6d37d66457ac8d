"""`gateway`, `canvasHost` and `logging`: the process and its listener."""

from typing import Annotated, Literal

from clawtrio.config.schema.base import (
    Aliases,
    Count,
    Denied,
    LocalPath,
    Port,
    Section,
    SharedWith,
    Strings,
    Switch,
    Trimmed,
)

LogLevel = Annotated[
    Literal["silent", "fatal", "error", "warn", "info", "debug", "trace"], Aliases({"warning": "warn"})
]


class GatewayAuth(Section, frozen=True, kw_only=True):
    unsupported = "allowTailscale"
    harmless = {"allowTailscale": (False,)}

    mode: Literal["token", "password"] | None = None
    token: Trimmed | None = None
    password: str | None = None


class Reload(Section, frozen=True, kw_only=True):
    mode: Literal["hybrid", "hot", "restart", "off"] = "hybrid"
    debounce_ms: Count = 300


class Remote(Section, frozen=True, kw_only=True):
    unsupported = "transport tlsFingerprint sshTarget sshIdentity"
    harmless = {"transport": ("direct",)}

    url: Trimmed | None = None
    token: Trimmed | None = None
    password: str | None = None


class Endpoints(Section, frozen=True, kw_only=True):
    unsupported = "responses"

    chat_completions: Switch = Switch()


class Http(Section, frozen=True, kw_only=True):
    endpoints: Endpoints = Endpoints()


class ControlUi(Section, frozen=True, kw_only=True):
    unsupported = "basePath allowInsecureAuth"
    harmless = {"allowInsecureAuth": (False,)}

    enabled: bool = True


class Tailscale(Section, frozen=True, kw_only=True):
    unsupported = "mode resetOnExit"
    harmless = {"mode": ("off",), "resetOnExit": (False,)}


class Nodes(Section, frozen=True, kw_only=True):
    unsupported = "browser"

    allow_commands: Strings = ()
    deny_commands: tuple[Denied, ...] = ()
    shared_with: SharedWith = "owner"


class Gateway(Section, frozen=True, kw_only=True):
    unsupported = "tls"

    # `remote` points commands at `remote.url`.
    mode: Literal["local", "remote"] = "local"
    port: Port = 18789
    bind: Literal["loopback", "lan", "tailnet", "auto", "custom"] = "loopback"
    custom_bind_host: Trimmed | None = None
    allowed_hosts: tuple[Trimmed, ...] = ()
    trusted_proxies: tuple[Trimmed, ...] = ()
    auth: GatewayAuth = GatewayAuth()
    reload: Reload = Reload()
    remote: Remote = Remote()
    http: Http = Http()
    control_ui: ControlUi = ControlUi()
    tailscale: Tailscale = Tailscale()
    nodes: Nodes = Nodes()


class CanvasHost(Section, frozen=True, kw_only=True):
    unsupported = "port liveReload"

    enabled: bool = True
    root: LocalPath | None = None


class Logging(Section, frozen=True, kw_only=True):
    unsupported = "file consoleLevel consoleStyle redactSensitive redactPatterns"
    harmless = {"redactSensitive": ("tools",)}

    level: LogLevel = "info"
