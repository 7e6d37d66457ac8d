"""Starting Chromium on this machine, and letting it finish."""

import os
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio
from trio.lowlevel import FdStream

from clawtrio.config import required
from clawtrio.config.schema.browser import Browser
from clawtrio.tools.browser.pipe import Pipe
from clawtrio.tools.host import harmless_environment
from clawtrio.tools.host_process import run_on_host
from clawtrio.tools.tool import ToolError

PROGRAMS = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome", "brave-browser")
# Without this, Chromium sends loopback and link-local addresses around any proxy.
NO_BYPASS = "<-loopback>"
_CLOSING_SECONDS = 5
_KEPT_OUTPUT_BYTES = 2000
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
    "--remote-debugging-pipe",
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
async def launch(settings: Browser, profile: Path, proxy_url: str | None) -> AsyncIterator[Pipe]:
    """Gives the pipe once Chromium answers on it. The caller bounds the wait."""
    program = await trio.to_thread.run_sync(_program, settings)
    # Chromium reads commands from descriptor 3 and answers on 4. Those take the place of the
    # process's input and output, so what it prints comes through a named pipe.
    fifo = profile / "clawtrio-output"
    words = shlex.join(command(program, settings, profile, proxy_url))
    line = f"exec {words} 3<&0 4>&1 </dev/null >{shlex.quote(str(fifo))} 2>&1"
    output = await trio.to_thread.run_sync(_open_profile, profile, fifo)
    try:
        async with run_on_host(line, "/", harmless_environment(), pty=False) as process:
            pipe = Pipe(process)
            try:
                await _wait_for_answer(pipe, output)
                await trio.Path(fifo).unlink(missing_ok=True)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_keep_end, output, bytearray())
                    yield pipe
                    nursery.cancel_scope.cancel()
            finally:
                # Only a browser that closes by itself saves its latest cookies.
                with trio.move_on_after(_CLOSING_SECONDS, shield=True), suppress(ToolError):
                    await pipe.close_browser()
    finally:
        output.close()
        with trio.CancelScope(shield=True):
            await trio.Path(fifo).unlink(missing_ok=True)


def _program(settings: Browser) -> str:
    named = required(settings.executable_path)
    program = next(filter(None, map(shutil.which, [named] if named else PROGRAMS)), None)
    if not program:
        raise ToolError(
            f"browser.executablePath is {named}, which is not a program. Correct it, or remove it."
            if named
            else "Chromium is not on PATH. Install it, or set browser.executablePath or browser.cdpUrl."
        )
    return program


def _open_profile(profile: Path, fifo: Path) -> FdStream:
    """Makes the folder, and gives the reading end of the named pipe."""
    profile.mkdir(mode=0o700, parents=True, exist_ok=True)
    fifo.unlink(missing_ok=True)
    os.mkfifo(fifo, 0o600)
    # Opened for writing too, since a named pipe with no writer yet reads as ended.
    return FdStream(os.open(fifo, os.O_RDWR))


async def _wait_for_answer(pipe: Pipe, output: FdStream) -> None:
    printed, answer = bytearray(), None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_keep_end, output, printed)
        with suppress(ToolError):
            await pipe.send('{"id":0,"method":"Browser.getVersion"}')
            answer = await pipe.receive()
        nursery.cancel_scope.cancel()
    if answer:
        return
    with trio.move_on_after(0.2):
        await _keep_end(output, printed)
    said = " ".join(printed.decode(errors="replace").split())
    if "sandbox" in said.lower():
        hint = "Install chromium-sandbox, or set browser.noSandbox"
    else:
        hint = "Check browser.executablePath and browser.headless"
    raise ToolError(f"Chromium did not start ({said[-400:] or 'no output'}). {hint}.")


async def _keep_end(output: FdStream, kept: bytearray) -> None:
    async for chunk in output:
        kept[:] = (kept + chunk)[-_KEPT_OUTPUT_BYTES:]
