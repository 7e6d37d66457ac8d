"""Hides what looks like a secret in a config's comments, such as an old token, and puts it back."""

import itertools
import re
from collections.abc import Callable, Iterable

from clawtrio.config.editing.secrets import REDACTED, SECRET_NAME
from clawtrio.config.editing.spans import COMMENT_OR_STRING

# Hiding a shorter value wherever it appears would hide ordinary words.
MIN_KNOWN_CHARS = 8
MAX_KNOWN = 1000

_NAMED = (
    rf"""(?:{SECRET_NAME}|key|authorization)["']?[ \t]{{0,20}}[:=][ \t]{{0,20}}["']?(?P<value>[^"'\r\n]++)"""
)
_URL = r"""(?<![a-z])[a-z]++://(?P<url>[^\s"']++)"""
_WORD = r"(?P<word>[\w:+=-]{20,}+)"
_SUSPECT = re.compile(f"{_NAMED}|{_URL}|{_WORD}", re.IGNORECASE)
_MARK = re.compile(rf"{REDACTED}(\d{{1,9}})_")


def hide_in_comments(text: str, known: Iterable[str]) -> tuple[str, list[str]]:
    """`text`, which must have parsed, with a numbered mark for each secret; and the secrets in that order."""
    hidden: list[str] = []
    long_enough = list(itertools.islice((each for each in known if len(each) >= MIN_KNOWN_CHARS), MAX_KNOWN))

    def mark(secret: str) -> str:
        hidden.append(secret)
        return f"{REDACTED}{len(hidden)}_"

    def judge(found: re.Match[str]) -> str:
        if found["url"] and not {"@", "?"} & set(found["url"]):
            return found[0]
        if found["word"] and not _looks_random(found["word"]):
            return found[0]
        assert found.lastgroup
        return found[0][: found.start(found.lastgroup) - found.start()] + mark(found[found.lastgroup])

    def hide(comment: str) -> str:
        if any(secret in comment for secret in long_enough):
            return mark(comment)
        return _SUSPECT.sub(judge, comment)

    return _in_comments(text, hide), hidden


def restore_in_comments(text: str, hidden: list[str]) -> str:
    def secret(found: re.Match[str]) -> str:
        return hidden[int(found[1]) - 1] if 0 < int(found[1]) <= len(hidden) else found[0]

    return _in_comments(text, lambda comment: _MARK.sub(secret, comment))


def _looks_random(word: str) -> bool:
    """Whether it looks like a key, and not like a model's name, a date or a chat's id."""
    has_digit, has_letter = re.search(r"\d", word), re.search("[A-Za-z]", word)
    is_mixed = word not in (word.lower(), word.upper())
    return bool(has_digit and has_letter and (is_mixed or re.search("[A-Za-z0-9]{16}", word)))


def _in_comments(text: str, change: Callable[[str], str]) -> str:
    def changed(found: re.Match[str]) -> str:
        whole = found[0]
        if whole.startswith("/*"):
            return f"/*{change(whole[2:-2])}*/"
        return f"//{change(whole[2:])}" if whole.startswith("//") else whole

    return COMMENT_OR_STRING.sub(changed, text)
