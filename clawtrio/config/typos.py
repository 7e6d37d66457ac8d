"""Finds the name that a misspelt one was meant to be, and whether that one restricts access."""

from collections.abc import Collection

from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.restrictions import ACCESS_KEYS
from clawtrio.registry import CHANNELS

# Keys that are fatal only when misspelt, as is a channel's name. In another place they may be harmless.
_RESTRICTING = ACCESS_KEYS | frozenset(
    "agents list defaults bindings session channels accounts enabled dm policy groups guilds topics "  # noqa: SIM905
    "users groupChannels allow profile byProvider elevated exec host security ask subagents denyCommands "
    "sendPolicy auth password budget perSender dailyTokens dailyUsd monthlyUsd "
    "people role commands ownerAllowFrom requireApproval".split()
)
# Every key of these objects narrows something.
_RESTRICTING_SECTIONS = ("sandbox", "docker", "match", "sendPolicy")
SURELY_MEANT = 0.75


def nearest(word: str, known: Collection[str], cutoff: float = 0.7) -> str | None:
    from difflib import get_close_matches

    by_fold = {_fold(name): name for name in known}
    close = get_close_matches(_fold(word[:100]), by_fold, n=1, cutoff=cutoff)
    return by_fold[close[0]] if close else None


def suggestion(word: str, known: Collection[str]) -> str:
    """A question to add to a message, with its leading space. Empty if no name is near."""
    meant = nearest(word, known)
    return f' Did you mean "{meant}"?' if meant else ""


def restricting_key_meant(key: str, section: KeyPath, known: Collection[str]) -> str | None:
    """The key that restricts access, of which `key` is a near miss."""
    meant = nearest(key, known, SURELY_MEANT) or _list_meant(key, known)
    narrowing = bool(section) and section[-1] in _RESTRICTING_SECTIONS
    return meant if narrowing or meant in _RESTRICTING or meant in CHANNELS else None


def _list_meant(key: str, known: Collection[str]) -> str | None:
    folded = _fold(key)
    if folded in ("allowlist", "whitelist", "allowed", "allowedtools", "allowtools", "allowedusers"):
        return next((name for name in ("allow", "allowFrom", "users") if name in known), None)
    if folded in ("denylist", "blacklist", "blocklist", "denied", "deniedtools", "denytools"):
        return "deny" if "deny" in known else None
    return None


def _fold(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
