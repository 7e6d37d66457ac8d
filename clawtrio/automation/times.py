"""Durations, moments and time zones as people and models write them."""

import os
import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from pathlib import Path

from clawtrio.errors import UserError

# 2200-01-01, which leaves room for the arithmetic of calendars.
MAX_MS = 7_258_118_400_000

_UNITS = {
    name: length
    for length, names in {
        1: "ms",
        1000: "s sec secs second seconds",
        60_000: "m min mins minute minutes",
        3_600_000: "h hr hrs hour hours",
        86_400_000: "d day days",
        604_800_000: "w week weeks",
    }.items()
    for name in names.split()
}
_AMOUNT = re.compile(r"(\d{1,13}(?:\.\d{1,6})?) ?([a-z]+) ?", re.ASCII)
_CLOCK = re.compile(r"(\d{1,2})(?:[:.](\d\d)(?::(\d\d))?)? ?(am|pm)?", re.ASCII)
_DATED = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)[ t](.+)", re.ASCII)


def duration_ms(text: str) -> int | None:
    """`20m`, `1h30m` or `2 days`. None for anything else."""
    text = " ".join(text.lower().split())
    amounts = _AMOUNT.findall(text[:100])
    if not amounts or _AMOUNT.sub("", text[:101]) or any(unit not in _UNITS for _, unit in amounts):
        return None
    return round(sum(float(number) * _UNITS[unit] for number, unit in amounts))


def interval_ms(text: str) -> int:
    if not (length := duration_ms(text)):
        raise UserError(f"'{text[:40]}' is no interval. Write it like 30m, 12h or 1d.")
    return length


def moment_ms(text: str, zone: tzinfo, now_ms: int) -> int:
    """A delay, the next time that a clock shows `18:00`, a date and time, or epoch milliseconds."""
    words = " ".join(text.lower().split())[:100]
    if (delay := duration_ms(words.removeprefix("in ").removeprefix("+"))) is not None:
        return now_ms + delay
    if re.fullmatch(r"\d{12,13}", words, re.ASCII):
        return int(words)
    try:
        if (clock := _clock(words)) is not None:
            moment = datetime.combine(datetime.fromtimestamp(now_ms / 1000, zone).date(), clock, zone)
            if moment.timestamp() * 1000 <= now_ms:
                moment += timedelta(days=1)
        elif (dated := _DATED.fullmatch(words)) and (clock := _clock(dated[4])) is not None:
            moment = datetime.combine(datetime(int(dated[1]), int(dated[2]), int(dated[3])), clock)
        else:
            moment = datetime.fromisoformat(words.upper())
        moment = moment.replace(tzinfo=moment.tzinfo or zone)
        exists = moment.astimezone(UTC).astimezone(moment.tzinfo).time() == moment.time()
    except (ValueError, OverflowError):
        raise UserError(f"'{text[:40]}' is no time. Write it like 20m, 18:00 or 2027-03-01 18:00.") from None
    if not exists:
        raise UserError(
            f"{moment:%Y-%m-%d %H:%M} never comes in {zone}: the clocks go forward then. "
            "Choose a time before or after that hour."
        )
    # Of an hour that comes twice, this is the first.
    return round(moment.timestamp() * 1000)


def _clock(words: str) -> time | None:
    """A bare hour is not one, since `6` may be morning or evening."""
    found = _CLOCK.fullmatch(words)
    if not found or not (found[2] or found[4]):
        return None
    hour = int(found[1])
    if found[4]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if found[4] == "pm" else 0)
    return time(hour, int(found[2] or 0), int(found[3] or 0))


def format_duration(length_ms: int) -> str:
    unit = next(unit for unit in ("d", "h", "m", "s", "ms") if length_ms % _UNITS[unit] == 0)
    return f"{length_ms // _UNITS[unit]}{unit}"


def format_moment(epoch_ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(epoch_ms / 1000, zone):%a %Y-%m-%d %H:%M %Z}"


def zone_of(name: str | None) -> tzinfo:
    """The host's zone for no name. `str` of the result is its name."""
    return _named_zone(name.strip()) if name and name.strip() else _host_zone(os.environ.get("TZ", ""))


@lru_cache(maxsize=64)
def _named_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    for spelling in (name, name.replace(" ", "_").title(), name.upper()):
        try:
            return ZoneInfo(spelling)
        except (ValueError, KeyError, OSError):
            continue
    raise UserError(f"'{name[:60]}' is no time zone. Write it like Europe/Berlin.")


@lru_cache(maxsize=4)
def _host_zone(variable: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    setting = variable.removeprefix(":") or "/etc/localtime"
    if not setting.startswith("/"):
        return _named_zone(setting)
    try:
        with Path(setting).open("rb") as file:
            name = str(Path(setting).resolve()).partition("zoneinfo/")[2]
            return ZoneInfo.from_file(file, key=name or "the host's zone")
    except (OSError, ValueError):
        return UTC
