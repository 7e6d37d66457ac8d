"""Who is who. WhatsApp names a person by their number, or by a LID whose digits are no number."""

import re
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from neonize import NewClient
from neonize.exc import NeonizeError
from neonize.proto.Neonize_pb2 import JID
from neonize.utils.jid import build_jid

from clawtrio.channels.whatsapp.child.store import Store
from clawtrio.recent import Recent

_NUMBER_SERVERS = ("s.whatsapp.net", "c.us", "hosted")
_LID_SERVERS = ("lid", "hosted.lid")
_ADDRESS = re.compile(r"\+([0-9]{5,15})|([0-9-]{1,64})(?:[.:][0-9]+)*@([a-z.]+)")
_MAX_RECENT = 1000
_TITLE_SECONDS = 600
_TITLE_RETRY_SECONDS = 60
_TITLE_WAIT_SECONDS = 3


def parse_jid(text: str) -> JID | None:
    """From one of our ids, or from a JID as messages write it. The device is dropped."""
    if not (found := _ADDRESS.fullmatch(text)):
        return None
    return build_jid(found[1]) if found[1] else build_jid(found[2], found[3])


def is_person(jid: JID) -> bool:
    return jid.Server in _NUMBER_SERVERS + _LID_SERVERS


class Seen(NamedTuple):
    """A message as WhatsApp addressed it, which a receipt, a reaction or a quote must repeat."""

    chat: JID
    sender: JID
    excerpt: str
    # The chat's timer for disappearing messages, in seconds.
    expiration: int


class Directory:
    """Maps WhatsApp's addresses to sender ids, and remembers recent messages and group titles."""

    def __init__(self, client: NewClient, store: Store) -> None:
        self._client = client
        self._store = store
        self._recent: Recent[tuple[str, str | None], Seen] = Recent(_MAX_RECENT)

    def me(self) -> tuple[str, str, int]:
        """Our number, LID user and device."""
        device = self._client.get_me()
        return f"+{device.JID.User}", device.LID.User, device.JID.Device

    def person(self, jid: JID, alternative: JID | None = None) -> str:
        """`+digits`, or `digits@lid` where the number is not known."""
        for each in (jid, alternative):
            if each and each.User and each.Server in _NUMBER_SERVERS:
                return f"+{each.User}"
        number, lid, _ = self.me()
        if jid.User == lid:
            return number
        with suppress(NeonizeError):
            if user := self._client.get_pn_from_lid(build_jid(jid.User, "lid")).User:
                return f"+{user}"
        return f"{jid.User}@lid"

    def is_ours(self, message_id: str) -> bool:
        return self._store.is_ours(message_id)

    def title(self, chat_id: str) -> str | None:
        title, good_until = self._store.title(chat_id)
        if good_until > time.time():
            return title
        # The attempt is recorded first. If the lookup crashed Go, the stored message would otherwise
        # crash it again at every start.
        self._store.record_title(chat_id, title, time.time() + _TITLE_RETRY_SECONDS)
        lookup = threading.Thread(target=self._fetch_title, args=(chat_id,), daemon=True)
        lookup.start()
        lookup.join(_TITLE_WAIT_SECONDS)
        return self._store.title(chat_id)[0]

    def _fetch_title(self, chat_id: str) -> None:
        with suppress(NeonizeError):
            name = self._client.get_group_info(build_jid(chat_id.partition("@")[0], "g.us")).GroupName.Name
            self._store.record_title(chat_id, str(name) or None, time.time() + _TITLE_SECONDS)

    def remember(self, chat_id: str, message_id: str, seen: Seen) -> None:
        self._recent[chat_id, message_id] = self._recent[chat_id, None] = seen

    def recall(self, chat_id: str, message_id: str | None = None) -> Seen | None:
        """With no id, the chat's latest."""
        return self._recent.get((chat_id, message_id))
