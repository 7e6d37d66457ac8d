"""Starting Chromium on this machine, and letting it finish."""

import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from clawtrio.config import required
from clawtrio.config.schema.browser import Browser
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.websocket import open_websocket
from clawtrio.ports import Process
from clawtrio.tools.host import harmless_environment
from clawtrio.tools.host_process import run_on_host
from clawtrio.tools.tool import ToolError

PROGRAMS = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome", "brave-browser")
# Without this, Chromium sends loopback and link-local addresses around any proxy.
NO_BYPASS = "<-loopback>"
_CLOSING_SECONDS = 5
_UNWANTED_FEATURES = (
    # These call Google.
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "Translate",
    # These cost a process for parts of a window that nobody sees.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
)
_FLAGS = (
    "--remote-debugging-port=0",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--no-pings",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    "--disable-gpu",
    "--disable-quic",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    "--password-store=basic",
    "--mute-audio",
    "--disk-cache-size=33554432",
)


def command(program: str, settings: Browser, profile: Path, proxy_url: str | None) -> list[str]:
    words = [program, *_FLAGS, f"--user-data-dir={profile}"]
    if settings.headless:
        words.append("--headless")
    # Chromium does not start as root with its sandbox on.
    if settings.no_sandbox or os.geteuid() == 0:
        words.append("--no-sandbox")
    if proxy_url:
        words += (
            f"--proxy-server={proxy_url}",
            f"--proxy-bypass-list={NO_BYPASS}",
            # What does not pass the proxy must not happen: name look-ups, and WebRTC over UDP.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--webrtc-ip-handling-policy=disable_non_proxied_udp",
        )
    return words


@asynccontextmanager
async def launch(
    http: HttpClient, settings: Browser, profile: Path, proxy_url: str | None
) -> AsyncIterator[str]:
    """Gives the WebSocket's address. The caller bounds the wait."""
    program = await trio.to_thread.run_sync(_prepare, settings, profile)
    words = command(program, settings, profile, proxy_url)
    async with run_on_host(f"exec {shlex.join(words)}", "/", harmless_environment(), pty=False) as process:
        url = await _announced_url(process)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_discard_output, process)
                yield url
                nursery.cancel_scope.cancel()
        finally:
            # Only a browser that closes by itself saves its latest cookies.
            with trio.move_on_after(_CLOSING_SECONDS, shield=True), suppress(HttpError):
                async with open_websocket(http, url) as socket:
                    await socket.send('{"id":1,"method":"Browser.close"}')
                    with suppress(HttpError):
                        await socket.receive()
                await process.wait()


def _prepare(settings: Browser, profile: Path) -> str:
    named = required(settings.executable_path)
    program = next(filter(None, map(shutil.which, [named] if named else PROGRAMS)), None)
    if not program:
        raise ToolError(
            f"browser.executablePath is {named}, which is not a program. Correct it, or remove it."
            if named
            else "Chromium is not on PATH. Install it, or set browser.executablePath or browser.cdpUrl."
        )
    profile.mkdir(mode=0o700, parents=True, exist_ok=True)
    return program


async def _announced_url(process: Process) -> str:
    output = b""
    while chunk := await process.receive_some():
        output = output[-2000:] + chunk
        if found := re.search(rb"DevTools listening on (ws://\S+)\s", output):
            return found[1].decode()
    said = " ".join(output.decode(errors="replace").split())
    if "sandbox" in said.lower():
        hint = "Install chromium-sandbox, or set browser.noSandbox"
    else:
        hint = "Check browser.executablePath and browser.headless"
    raise ToolError(f"Chromium did not start ({said[-400:] or 'no output'}). {hint}.")


async def _discard_output(process: Process) -> None:
    while await process.receive_some():
        pass
