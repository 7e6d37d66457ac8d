"""Which agents have heartbeats, how often, and whether there is anything to check. No I/O."""

import re
from datetime import datetime

import msgspec

from clawtrio.automation.times import duration_ms, zone_of
from clawtrio.config import Config, default_agent_id, normalise_agent_id
from clawtrio.config.schema.automation import ActiveHours, Heartbeat
from clawtrio.errors import UserError
from clawtrio.people.household import Household

DEFAULT_PROMPT = (
    "Heartbeat check. Go through HEARTBEAT.md and do what it asks now; take up nothing from earlier "
    "in this chat, and do not repeat an alert. If nothing needs attention, answer only HEARTBEAT_OK."
)
DEFAULT_EVERY = "30m"
DEFAULT_ACK_MAX_CHARS = 300
MIN_INTERVAL_MS = 1000

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_SAYS_NOTHING = re.compile(r"#+(?:\s.*)?|(?:[-*+]|\d+[.)])\s*(?:\[[ xX]?\])?|[-*_=]{3,}|")


class Summary(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool
    every: str
    every_ms: int | None
    prompt: str
    target: str
    ack_max_chars: int


def settings_of(config: Config, agent_id: str) -> Heartbeat:
    own = _own_sections(config).get(agent_id) or Heartbeat()
    given = {name: value for name, value in msgspec.structs.asdict(own).items() if value is not None}
    defaults = config.agents.defaults.heartbeat
    if agent_id != default_agent_id(config) and agent_id not in _own_sections(config):
        defaults = for_others(defaults)
    return msgspec.structs.replace(defaults, **given)


def for_others(settings: Heartbeat) -> Heartbeat:
    """The settings less those that name one person's chat, session or checks."""
    target = "none" if (settings.target or "").lower() == "none" else None
    return msgspec.structs.replace(settings, target=target, to=None, session=None, prompt=None)


def homes_of(household: Household, agent_id: str) -> list[str]:
    """Whose HEARTBEAT.md the agent goes through: its holder's first, then each owner's and member's."""
    holder = household.workspace_home(agent_id)
    others = (
        person.home
        for person in household.people
        if person.role != "guest"
        and not (person.role == "owner" and household.config.session.dm_scope == "main")
        and any(chat.agent_id == agent_id for chat in household.direct_chats(person))
    )
    return list(dict.fromkeys((holder, *others)))


def every_ms(config: Config, agent_id: str) -> int | None:
    """None for an agent with no heartbeats. Raises UserError for an interval that cannot be read."""
    bound = (normalise_agent_id(binding.agent_id) for binding in config.bindings)
    if agent_id not in (_own_sections(config) or (default_agent_id(config), *bound)):
        return None
    every = settings_of(config, agent_id).every or DEFAULT_EVERY
    length = duration_ms(f"{every}m" if every[-1].isdigit() else every)
    if length is None:
        raise UserError(f"heartbeat.every is '{every[:40]}'. Write it like 30m or 2h, or 0m for none.")
    return max(length, MIN_INTERVAL_MS) if length else None


def describe(config: Config, agent_id: str) -> Summary:
    settings = settings_of(config, agent_id)
    try:
        length = every_ms(config, agent_id)
    except UserError:
        length = None
    return Summary(
        enabled=bool(length),
        every=(settings.every or DEFAULT_EVERY) if length else "disabled",
        every_ms=length,
        prompt=(settings.prompt or "").strip() or DEFAULT_PROMPT,
        target=settings.target or "last",
        ack_max_chars=DEFAULT_ACK_MAX_CHARS if settings.ack_max_chars is None else settings.ack_max_chars,
    )


def has_checks(text: str) -> bool:
    """Whether HEARTBEAT.md holds more than headings, comments and empty list items."""
    return not all(_SAYS_NOTHING.fullmatch(line.strip()) for line in _COMMENT.sub("", text).splitlines())


def is_active(hours: ActiveHours | None, user_zone: str | None, now_ms: int) -> bool:
    """From the start up to the end. A window may span midnight."""
    if not hours:
        return True
    start, end = _minutes(hours.start or "00:00"), _minutes(hours.end or "24:00")
    name = hours.timezone or "user"
    zone = zone_of({"user": user_zone, "local": None}.get(name.lower(), name))
    now = datetime.fromtimestamp(now_ms / 1000, zone)
    return (now.hour * 60 + now.minute - start) % 1440 < ((end - start) % 1440 or 1440)


def _minutes(clock: str) -> int:
    found = re.fullmatch(r"(\d\d?)(?::([0-5]\d))?", clock, re.ASCII)
    if not found or (minutes := int(found[1]) * 60 + int(found[2] or 0)) > 1440:
        raise UserError(f"heartbeat.activeHours holds '{clock[:20]}'. Write a time from 00:00 to 24:00.")
    return minutes


def _own_sections(config: Config) -> dict[str, Heartbeat]:
    return {normalise_agent_id(each.id): each.heartbeat for each in config.agents.list if each.heartbeat}
