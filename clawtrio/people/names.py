"""Makes the names that people choose for themselves safe to show."""

import re

from clawtrio.person import Person

MAX_NAME_CHARS = 40


def plain_name(display_name: str) -> str:
    """People choose their display names, which reach prompts and chats, so only words are kept."""
    return " ".join(re.findall(r"[^\W_]+(?:['-][^\W_]+)*", display_name))[:MAX_NAME_CHARS].strip()


def described(
    person_id: str, name: str | None, username: str | None = None, known: Person | None = None
) -> str:
    """A sender's name and id for a chat message. They are set as Markdown code, which links nothing.

    `known` is the person whose id this is already.
    """
    handle = re.sub(r"[^\w.]", "", username or "")[:40]
    called = " ".join(filter(None, (plain_name(name or ""), handle and f"@{handle}")))
    text = f"`{called}` (`{person_id}`)" if called else f"`{person_id}`"
    if not known:
        return text
    listed_as = "" if known.name == person_id else f"`{plain_name(known.name)}`, "
    return f"{text} (already in the household: {listed_as}{known.role})"
