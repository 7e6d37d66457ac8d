"""Makes the names that people choose for themselves safe to show."""

import re

MAX_NAME_CHARS = 40


def plain_name(display_name: str) -> str:
    """People choose their display names, which reach prompts and chats, so only words are kept."""
    return " ".join(re.findall(r"[^\W_]+(?:['-][^\W_]+)*", display_name))[:MAX_NAME_CHARS].strip()


def described(person_id: str, name: str | None, username: str | None = None) -> str:
    """A sender's name and id for a chat message. They are set as Markdown code, which links nothing."""
    handle = re.sub(r"[^\w.]", "", username or "")[:40]
    called = " ".join(filter(None, (plain_name(name or ""), handle and f"@{handle}")))
    return f"`{called}` (`{person_id}`)" if called else f"`{person_id}`"
