"""What to say about a key that we do not know, and whether ignoring it could open something up."""

from collections.abc import Collection

from clawtrio.config.editing.spans import KeyPath
from clawtrio.registry import CHANNELS

# Keys that restrict access. Ignoring one that is misplaced or misspelt would leave something open.
_RESTRICTING_ANYWHERE = frozenset(
    {"allowFrom", "groupAllowFrom", "dmPolicy", "groupPolicy", "dmScope", "deny", "sandbox", "tools"}
)
# Keys that are fatal only when misspelt, as is a channel's name. In another place they may be harmless.
_RESTRICTING = _RESTRICTING_ANYWHERE | frozenset(
    "agents list defaults bindings session channels accounts enabled dm policy groups guilds topics "  # noqa: SIM905
    "users groupChannels allow profile byProvider elevated exec host security ask subagents denyCommands "
    "sendPolicy auth password budget perSender dailyTokens dailyUsd monthlyUsd".split()
)
# Every key of these objects narrows something.
_RESTRICTING_SECTIONS = ("sandbox", "match", "sendPolicy")
_SURELY_MEANT = 0.75


def nearest(word: str, known: Collection[str], cutoff: float = 0.7) -> str | None:
    from difflib import get_close_matches

    by_fold = {_fold(name): name for name in known}
    close = get_close_matches(_fold(word[:100]), by_fold, n=1, cutoff=cutoff)
    return by_fold[close[0]] if close else None


def judge_unknown_key(key: str, section: KeyPath, known: Collection[str]) -> tuple[bool, str]:
    """Whether the key stops the load, and the message."""
    meant = nearest(key, known, _SURELY_MEANT) or _list_meant(key, known)
    narrowing = bool(section) and section[-1] in _RESTRICTING_SECTIONS
    if meant and (narrowing or meant in _RESTRICTING or meant in CHANNELS):
        return True, f'unknown key, too close to one that restricts access to ignore. Did you mean "{meant}"?'
    if key in _RESTRICTING_ANYWHERE:
        return True, "restricts access but has no effect in this place. Move it, or remove it."
    if (*section, key) == ("agents", "entries"):
        return True, 'is not supported, and its limits would be lost. Write agents.list: [{id: "..."}].'
    suggestion = nearest(key, known)
    return False, "unknown key, ignored." + (f' Did you mean "{suggestion}"?' if suggestion else "")


def _list_meant(key: str, known: Collection[str]) -> str | None:
    folded = _fold(key)
    if folded in ("allowlist", "whitelist", "allowed", "allowedtools", "allowtools", "allowedusers"):
        return next((name for name in ("allow", "allowFrom", "users") if name in known), None)
    if folded in ("denylist", "blacklist", "blocklist", "denied", "deniedtools", "denytools"):
        return "deny" if "deny" in known else None
    return None


def _fold(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
