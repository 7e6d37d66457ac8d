"""Messages that whatsmeow could not decrypt. It asks their senders' phones again, which mostly works.

One that has not come in time is stored as WhatsApp's own placeholder for a message that a linked device
cannot show, so that its sender is told. A crash before then forgets it.
"""

import threading
import time

from neonize import events

from clawtrio.channels.whatsapp.child.store import Store

WAIT_SECONDS = 60
_MAX_WAITING = 1000


class Undecrypted:
    """Any thread may call it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        # By message id, oldest first: when it first failed, and its placeholder.
        self._waiting: dict[str, tuple[float, bytes]] = {}

    def failed(self, event: events.UndecryptableMessageEv) -> None:
        # WhatsApp's apps hide the failure of a reaction or a vote. A group's view-once photo asks us nothing.
        if event.DecryptFailMode == event.DECRYPT_FAIL_HIDE or (
            event.IsUnavailable and event.Info.MessageSource.Chat.Server == "g.us"
        ):
            return
        placeholder = events.MessageEv(Info=event.Info)
        placeholder.Message.placeholderMessage.SetInParent()
        with self._lock:
            self._waiting.setdefault(
                event.Info.ID, (time.monotonic(), placeholder.SerializePartialToString())
            )
            is_full = len(self._waiting) >= _MAX_WAITING
        if is_full:
            self.give_up(everything=True)

    def came(self, message_id: str) -> None:
        with self._lock:
            self._waiting.pop(message_id, None)

    def give_up(self, *, everything: bool = False) -> None:
        with self._lock:
            since = time.monotonic() - (0 if everything else WAIT_SECONDS)
            for message_id in [each for each, (at, _) in self._waiting.items() if at <= since]:
                self._store.insert(self._waiting.pop(message_id)[1])
