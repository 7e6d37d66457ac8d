"""A person's own words in a user's message, without what was added for the model."""

import re

from clawtrio.gateway.chat_view.items import Item
from clawtrio.recall.conversations import USER, spoken
from clawtrio.runtime.turn.commands.parse import GREETING
from clawtrio.runtime.turn.user_message import without_time

# The notes in a message from the API: word of its pictures and recordings, and a chat's events.
_ADDED = re.compile(
    r"^\[(?:Another model looked at |You cannot see the |transcribed from |a recording that |Now, to you\])",
    re.MULTILINE,
)


def bubbles(item_id: str, text: str, *, is_from_api: bool) -> list[Item]:
    """One for each speaker. The API's messages have no labels, so what looks like one there is kept."""
    if is_from_api and not _ADDED.search(text):
        words = without_time(text).strip()
        return [Item(f"{item_id}/0", "user", words)] if words and words != GREETING else []
    return [
        Item(f"{item_id}/{number}", "user", words, "" if speaker == USER else speaker)
        for number, (speaker, words) in enumerate(spoken(text))
    ]
