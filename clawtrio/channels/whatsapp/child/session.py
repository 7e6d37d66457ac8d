"""One connection to WhatsApp, from its start to whatever ends it.

neonize calls the event handlers one at a time, from a queue in Go whose messages WhatsApp already
counts as delivered. So the message handler only stores, and an orderly end first empties that queue.
"""

import ctypes
import logging
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from neonize import NewClient, events
from neonize.exc import NeonizeError
from neonize.proto.waCompanionReg.WAWebProtobufsCompanionReg_pb2 import DeviceProps
from neonize.utils.enum import ClientType, Presence

from clawtrio.channels.whatsapp import frames
from clawtrio.channels.whatsapp.child.actions import Actions
from clawtrio.channels.whatsapp.child.directory import Directory
from clawtrio.channels.whatsapp.child.inbound import translate
from clawtrio.channels.whatsapp.child.pipe import Pipe
from clawtrio.channels.whatsapp.child.sealed import Sealed
from clawtrio.channels.whatsapp.child.store import Store
from clawtrio.channels.whatsapp.child.undecrypted import Undecrypted
from clawtrio.channels.whatsapp.folder import KEYS_FILE, LINK_FILE

OFFLINE_SECONDS = 60
_BATCH = 16
_WORKERS = 8
_MAX_REQUESTS = 64
_MAX_MISSED_PINGS = 2
# Go cannot be asked whether its queue is empty, and a busy machine pauses between two events.
_QUIET_SECONDS = 1
_PRESENCE_RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 60, 120, 300)


class Session:
    """Runs the neonize client, forwards its messages, and serves the gateway's requests on threads."""

    def __init__(self, start: frames.Start, pipe: Pipe, store: Store) -> None:
        self._start = start
        self._pipe = pipe
        self._store = store
        # neonize reads this logger's level for whatsmeow's.
        logging.getLogger("neonize.utils.log").setLevel(logging.WARNING)
        self._client = NewClient(
            KEYS_FILE, props=DeviceProps(os="clawtrio", platformType=DeviceProps.FIREFOX)
        )
        self._directory = Directory(self._client, store)
        self._sealed = Sealed(self._client, store)
        self._undecrypted = Undecrypted(store)
        self._actions = Actions(self._client, store, self._directory, start.proxy)
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._request_slots = threading.Semaphore(_MAX_REQUESTS)
        # Until Go has called us once it has no client, and any call into it panics.
        self._client_exists = threading.Event()
        self._committed = threading.Semaphore(0)
        self._stopping = threading.Event()
        self._ended: frames.Ended | None = None
        self._asked_for_code = False
        self._handling = threading.Lock()
        self._last_event = 0.0
        # Set once Go has a client, or never will.
        self._start_is_over = threading.Event()

    def run(self) -> frames.Ended | None:
        self._subscribe()
        signal.signal(
            signal.SIGTERM, lambda *_: self._spawn(lambda: self._end("failed", "it was told to stop"))
        )
        self._spawn(self._connect)
        self._spawn(self._listen)
        if self._start.mode == "run":
            self._spawn(self._forward_messages)
        self._watch()
        self._drain()
        self._guarded(lambda: self._undecrypted.give_up(everything=True))
        self._store.scrub()
        return self._ended

    def _end(self, reason: frames.Ending, detail: str = "") -> None:
        self._ended = self._ended or frames.Ended(reason, detail)
        self._stop()

    def _stop(self) -> None:
        if not self._stopping.is_set():
            signal.alarm(frames.EXIT_SECONDS)  # The kernel ends us then, whatever has hung.
            self._stopping.set()

    def _guarded(self, function: Callable[..., object], *arguments: object) -> None:
        """End the session on any error. ctypes and threading would print it and go on, losing messages."""
        try:
            function(*arguments)
        except Exception as error:
            self._end("failed", f"{type(error).__name__}: {error}")

    def _spawn(self, function: Callable[[], object]) -> None:
        threading.Thread(target=self._guarded, args=(function,), daemon=True).start()

    def _subscribe(self) -> None:
        def handler(function: Callable[[Any], object]) -> Callable[[NewClient, Any], None]:
            def handle(_: NewClient, event: object) -> None:
                self._client_exists.set()
                self._start_is_over.set()
                with self._handling:
                    self._guarded(function, event)
                    self._last_event = time.monotonic()

            return handle

        # History arrives as an event of its own, which we do not ask for.
        handlers: dict[object, Callable[[Any], object]] = {
            events.MessageEv: self._on_message,
            events.ConnectedEv: self._on_connected,
            events.DisconnectedEv: lambda _: self._pipe.send(frames.Offline()),
            events.KeepAliveTimeoutEv: self._on_missed_ping,
            events.UndecryptableMessageEv: self._on_undecryptable,
            events.LoggedOutEv: lambda _: self._end("logged_out"),
            events.StreamReplacedEv: lambda _: self._end("replaced"),
            events.ClientOutdatedEv: lambda _: self._end("outdated"),
            events.TemporaryBanEv: self._on_ban,
            events.ConnectFailureEv: lambda event: self._end(
                "failed", f"WhatsApp refused the connection ({event.Message or 'no reason given'})"
            ),
        }
        for kind, function in handlers.items():
            self._client.event(kind)(handler(function))
        self._client.event.qr(handler(self._on_qr))
        # neonize only prints how a login goes, and offers no way to listen.
        self._client._NewClient__onLoginStatus = handler(self._on_login_status)

    def _connect(self) -> None:
        try:
            if proxy := self._start.proxy:
                from neonize._binder import ProxySettings

                self._client.connect(ProxySettings(proxy.url_with_login()))
            else:
                self._client.connect()
        except ImportError:
            self._end("incompatible", "it cannot be given a proxy")
        except NeonizeError as error:
            if "not a database" in str(error) or "malformed" in str(error):
                self._end("damaged", str(error))
            else:
                self._end("failed", f"cannot connect to WhatsApp: {error}")
        else:
            self._end("failed", "WhatsApp closed the connection")
        finally:
            self._start_is_over.set()

    def _on_message(self, event: events.MessageEv) -> None:
        self._store.keep(event.SerializePartialToString())
        self._undecrypted.came(event.Info.ID)

    def _on_connected(self, _: object) -> None:
        number, _, device = self._directory.me()
        self._store.connected_as(number, is_new_login=self._asked_for_code)
        self._pipe.send(frames.Online(number, device))
        if self._start.mode == "run":
            self._spawn(self._send_presence)

    def _send_presence(self) -> None:
        # Typing shows only for a device that is online, but an online device silences the phone.
        presence = Presence.UNAVAILABLE if self._start.personal else Presence.AVAILABLE
        for pause in _PRESENCE_RETRY_SECONDS:
            try:
                self._client.send_presence(presence)
                return
            except NeonizeError as error:
                # A new device has no name to go by until the phone has sent its settings.
                if "PushName" not in str(error) or self._stopping.wait(pause):
                    return

    def _on_login_status(self, address: int) -> None:
        status = ctypes.string_at(address)
        if status == b"passkey-request":
            self._end("passkey")
        elif status == b"error":
            self._end("failed", "the phone's answer to the code could not be used")

    def _on_qr(self, code: bytes) -> None:
        if self._start.mode != "link":
            self._end("logged_out")
            return
        is_first, self._asked_for_code = not self._asked_for_code, True
        if not self._start.pair_phone:
            self._pipe.send(frames.QrCode(code.decode()))
        elif is_first:
            # Left to guess, neonize reads our browser's number in another list, where it means Edge.
            typed = self._client.PairPhone(self._start.pair_phone, True, client_type=ClientType.FIREFOX)
            self._pipe.send(frames.PairingCode(typed))

    def _on_missed_ping(self, event: events.KeepAliveTimeoutEv) -> None:
        if event.ErrorCount >= _MAX_MISSED_PINGS:
            self._end("failed", "WhatsApp has stopped answering")

    def _on_undecryptable(self, event: events.UndecryptableMessageEv) -> None:
        self._pipe.send(frames.LogLine(f"message {event.Info.ID} could not be decrypted; it may come again"))
        self._undecrypted.failed(event)

    def _on_ban(self, event: events.TemporaryBanEv) -> None:
        cause = events.TemporaryBanEv.TempBanReason.Name(event.Code).lower().replace("_", " ")
        self._end("banned", cause + (f"; {event.Expire / 3600:.1f} hours left" if event.Expire else ""))

    def _listen(self) -> None:
        while frame := self._pipe.receive():
            if isinstance(frame, frames.Committed):
                self._committed.release()
            elif isinstance(frame, frames.Request):
                if not self._stopping.is_set() and self._request_slots.acquire(blocking=False):
                    self._workers.submit(self._guarded, self._answer, frame)
                else:
                    self._pipe.send(frames.Answer(frame.id, "failed", "the WhatsApp process is busy"))
        self._stop()

    def _answer(self, request: frames.Request) -> None:
        self._pipe.send(self._actions.answer(request))
        self._request_slots.release()

    def _forward_messages(self) -> None:
        self._client_exists.wait()
        while True:
            stored = self._store.oldest(_BATCH)
            if messages := tuple(filter(None, (self._translate(*each) for each in stored))):
                self._pipe.send(frames.Batch(messages))
                self._committed.acquire()
            self._store.release(stored[-1][0])

    def _translate(self, seq: int, stored: bytes) -> frames.Received | None:
        # What an earlier login took is older than this one, and yet no history.
        start = replace(self._start, linked_at_ms=0) if seq <= self._store.carried_seq else self._start
        try:
            return translate(events.MessageEv.FromString(stored), start, self._directory, self._sealed)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # The event is skipped, or it would block every later message.
            self._pipe.send(frames.LogLine(f"skipped a message that could not be read: {error!r}"))
            return None

    def _watch(self) -> None:
        """Send heartbeats, and end the session if it stays offline: whatsmeow may give up silently."""
        last_online = last_heartbeat = time.monotonic()
        while not self._stopping.wait(1):
            now = time.monotonic()
            if self._client_exists.is_set() and self._client.is_connected and self._client.is_logged_in:
                last_online = now
            if now - last_heartbeat >= frames.HEARTBEAT_SECONDS:
                self._pipe.send(frames.Heartbeat())
                last_heartbeat = now
            if self._start.mode != "run":
                continue
            self._guarded(self._undecrypted.give_up)
            if not Path(LINK_FILE).exists():
                self._end("unlinked")
            elif now - last_online > OFFLINE_SECONDS:
                self._end("failed", f"there has been no connection to WhatsApp for {OFFLINE_SECONDS} s")

    def _drain(self) -> None:
        """Take no more messages, but store those that Go holds, and record sends that are under way."""
        finishing = threading.Thread(target=self._workers.shutdown, kwargs={"cancel_futures": True})
        finishing.start()
        deadline = time.monotonic() + frames.EXIT_SECONDS / 2
        # Go takes messages from the moment it connects, before it has called us.
        self._start_is_over.wait(deadline - time.monotonic())
        finishing.join(max(0, deadline - time.monotonic()))
        if self._client_exists.is_set():
            self._client.disconnect()
            seen = None
            while seen != self._last_event:
                seen = self._last_event
                time.sleep(_QUIET_SECONDS)
                with self._handling:
                    pass
