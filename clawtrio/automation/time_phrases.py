"""Finds the English words for a time in a text, and says what each gives. `time_words.py` does the calendar.

A time is made of parts, such as "tomorrow", "at 7" and "in the evening". Each word of a time must belong
to a part: parsers that skip what they do not know read "in half an hour" as an hour, and
"tomorrow at 7" as this time tomorrow. So a time with an unknown word beside it is asked about.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from clawtrio.errors import UserError

MAX_CHARS = 2000
# Each part is checked against all the text before it, which takes long for hundreds.
MAX_PARTS = 20
EXAMPLES = 'Say it like "in 20 minutes", "tomorrow at 7" or "every Monday at 18:00".'
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class UnclearTime(UserError):
    """Its message is a question for the person who gave the time."""


class NoTime(UnclearTime):
    """The text names no time at all."""

    def __init__(self) -> None:
        super().__init__(f"When should that be? {EXAMPLES}")


class Part(NamedTuple):
    """Some words of a time. A time has at most one part of each kind."""

    kind: str
    match: re.Match[str]

    def get(self, group: str) -> str:
        return (self.match.groupdict().get(group) or "").lower()


Parts = Mapping[str, Part]

_SMALL = (  # noqa: SIM905
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_ORDINALS = (  # noqa: SIM905
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
).split()
_VALUES: dict[str, float] = {
    **{word: value for words in (_SMALL, _ORDINALS) for value, word in enumerate(words, 1)},
    **{word: 10 * value for value, word in enumerate(_TENS, 2)},
    **{"thirtieth": 30, "couple": 2, "half": 0.5, "quarter": 0.25},
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "f": 1_209_600}

_ONES = "|".join(_SMALL[:9])
_NUMBER = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{_ONES})\b)?|{'|'.join(reversed(_SMALL))})"
_HOUR = rf"(?:\d\d?|{'|'.join(_SMALL[:12])})"
_UNIT = r"(?:sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|fortnights?|months?|years?)"
_HALF = r"(?: and a (?:half|quarter))?"
_COUNT = (
    rf"(?:half(?: an?)?[ -]|a half[ -]|(?:a |one |three )?quarters?(?: of)?(?: an?)? |a couple(?: of)? "
    rf"|(?:{_NUMBER}|an?){_HALF} |\d{{1,4}}(?:\.\d\d?)?{_HALF}[ -]?)"
)
_AMOUNT = (
    rf"(?:{_COUNT}{_UNIT}{_HALF}|\d{{1,4}}(?:\.\d\d?)? ?[smhdw]|(?<=\dh)[0-5]\d\b(?= to\b|\W*$))(?![a-z])"
)
_LENGTH = rf"(?P<length>{_AMOUNT}(?:(?:,? and |,? )?{_AMOUNT}){{0,3}})"
_WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)"
_DAYS = rf"(?:{_WEEKDAY}|weekday|workday|working day|weekend)"
_AND = r"(?:,? (?:and|&) |, ?| ?/ ?| (?:to|through) | ?- ?)"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_NTH = rf"(?:\d\d?(?:st|nd|rd|th)|(?:twenty[ -]|thirty[ -])?(?:{'|'.join(_ORDINALS)})|thirtieth)"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_DAYPART = r"(?:morning|afternoon|evening|night)"
_AT = r"(?:(?:at|by|for) (?:about |around )?|around |@ ?)"
_MERIDIEM = r"(?: ?(?P<meridiem>[ap])(?:m|\.m\.?|(?<=\bat \dp)))"
_MINUTE = rf"(?:[:.](?P<minute>\d\d)(?::00)?| (?P<spoken>oh (?:{_ONES})|(?!(?:{_ONES})\b){_NUMBER}|[0-5]\d))"
_OCLOCK = r"(?: ?o['\u2019]? ?clock)"
_EVERY = r"(?:every|each)(?: single)?"
_ROUGHLY = r"(?: sharp| on the dot|[ -]?ish| or so)?"
_TOMORROW = r"(?:tomm?orr?ow|tmrw?|2morr?ow?)"
# "at 730" may be a price or an oven's heat, so it needs a request or a day before it.
_AFTER_ME_OR_DAY = r"(?:^|(?<=\bme )|(?<=day )|(?<=tomorrow )|(?<=tonight ))"

_FORMS = (
    (
        "delay",
        rf"(?:in|after|within) (?:about |around |another |exactly |like )?"
        rf"{_LENGTH}(?:'?s? time| from now)?{_ROUGHLY}",
    ),
    ("delay", r"(?:^|(?<=\bme ))in (?P<length>\d\d?)(?= to [a-z]|$)"),
    ("delay", r"in (?P<length>[1-5][05]|5)(?=[.!?]*$)"),
    ("delay", rf"(?<=timer ){_LENGTH}"),
    ("weeks", rf"(?:in )?(?P<length>(?:an?|{_ONES}|\d) weeks?) from(?= (?:today|{_TOMORROW}|{_WEEKDAY})\b)"),
    ("delay", rf"{_LENGTH} (?:from now|later)"),
    ("delay", rf"(?:(?<=timer )|(?<=alarm )|(?<=reminder ))for {_LENGTH}(?: from now)?"),
    ("delay", rf"{_LENGTH}(?= timer)"),
    ("repeat", rf"(?:once )?{_EVERY} {_LENGTH}"),
    ("repeat", rf"(?:{_EVERY}|once an?) (?P<unit>minute|hour|day|week|month|year)"),
    ("repeat", r"(?P<unit>hourly|daily|nightly|everyday|weekly|monthly|yearly|annually)"),
    ("repeat", rf"{_EVERY}(?= {_DAYPART}\b)"),
    ("repeat", rf"(?:on )?{_EVERY} (?P<days>{_DAYS}s?(?:{_AND}(?:every )?{_DAYS}s?){{0,6}})"),
    ("repeat", rf"(?:on )?(?P<days>(?!tues\b|weds\b|thurs\b){_DAYS}s(?:{_AND}{_DAYS}s?){{0,6}})"),
    ("repeat", rf"(?:on )?(?P<days>{_DAYS})(?= {_DAYPART}s\b)"),
    ("repeat", rf"(?:from )?(?P<days>{_WEEKDAY}(?: to | through |-){_WEEKDAY})"),
    (
        "repeat",
        rf"(?:on |at |every )?(?:the )?(?P<nth>{_NTH}|last|end)(?: day)? of {_EVERY} (?P<unit>month)",
    ),
    ("repeat", rf"{_EVERY} (?P<nth>{_NTH}|last)(?: day)? of the (?P<unit>month)"),
    ("day", rf"(?:for |by )?(?P<near>(?:later )?today|(?:the )?day after tomorrow|{_TOMORROW})"),
    ("day", r"(?:for |by )?(?:later )?(?P<near>toni(?:ght|te))"),
    ("day", r"(?:this|(?:on|at|over) the) (?P<near>weekend)"),
    ("day", r"(?:(?:at|by|on) )?(?:the )?(?:end|last day) of (?:the|this) (?P<near>month)"),
    ("day", rf"(?:for |later )?(?P<near>this)(?= {_DAYPART}\b)"),
    ("day", rf"(?:on |for )?(?:the )?(?P<nth>{_NTH}|\d\d?) (?:of )?(?P<month>{_MONTH}){_YEAR}"),
    ("day", rf"(?:on |for )?(?P<month>{_MONTH})\.? (?:the )?(?P<nth>{_NTH}|\d\d?(?!:| ?[ap]m)){_YEAR}"),
    ("day", rf"(?:on |for )?the (?P<nth>{_NTH})(?: of (?:the|(?P<which>next)) month)?"),
    (
        "day",
        r"(?:on |for )?(?P<digits>\d{4}-\d\d?-\d\d?|\d\d?/\d\d?(?:/\d{4})?|\d\d?\.\d\d?\.\d{4})(?:t(?=\d))?",
    ),
    ("weekday", rf"(?:on |for |by )?(?:(?P<which>next|this|(?:this |the )?coming) )?(?P<name>{_WEEKDAY})"),
    ("week", r"next week"),
    ("clock", rf"{_AT}?(?:12 )?(?P<named>noon|midday|midnight)"),
    ("clock", rf"{_AT}?(?P<named>lunch ?time|(?<=at )lunch)"),
    ("clock", r"(?P<named>first thing)"),
    ("clock", rf"{_AT}?(?P<hour>\d\d?)(?P<minute>[0-5]\d){_MERIDIEM}"),
    ("clock", rf"{_AFTER_ME_OR_DAY}at (?P<hour>\d\d?)(?P<minute>[0-5]\d)"),
    ("clock", rf"{_AT}?(?P<hour>{_HOUR}){_MINUTE}?{_OCLOCK}?{_MERIDIEM}{_ROUGHLY}"),
    ("clock", rf"{_AT}?(?P<hour>{_HOUR})(?::(?P<minute>\d\d)(?::00)?|{_OCLOCK}){_ROUGHLY}"),
    (
        "clock",
        rf"{_AT}?(?:(?:a )?(?P<offset>half|quarter|5|10|20|25|five|ten|twenty(?:[ -]five)?)(?: minutes)?) "
        rf"(?P<side>past|after|to) (?P<hour>{_HOUR}){_MERIDIEM}?",
    ),
    ("clock", rf"(?P<bare>{_AT})?(?P<hour>{_HOUR}){_MINUTE}?(?P<plain>){_ROUGHLY}"),
    (
        "second clock",
        r"(?:(?<=\d )|(?<=\d[ap]m )|(?<=\d [ap]m ))and (?:at )?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?"
        rf"{_MERIDIEM}?(?= (?:to|every|each|daily|on)\b|\W*$)",
    ),
    ("daypart", rf"(?:(?P<lead>in the|at) )?(?P<name>{_DAYPART})s?"),
    ("daypart", r"(?:(?<=day )|(?<=tomorrow ))(?P<name>(?-i:eve))"),
)
# The end of a part: not inside a word, a number or a possessive ("Friday's meeting").
_END = r"(?:(?<=\dt)|(?![\w%]|['\u2019]s|[:./-]\d))"


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    """Compiled on first use, since they are large and a list of reminders needs none."""
    return [(kind, re.compile(form + _END, re.IGNORECASE | re.ASCII)) for kind, form in _FORMS]


def _pattern(form: str) -> re.Pattern[str]:
    return re.compile(form, re.IGNORECASE)


_START = _pattern(r"(?<![\w$#'\u2019:./-])[\w@]|(?<=\dt)\d")
_GAP = _pattern(r"[ ,]*")
_REQUEST = (
    r"\b(?:remind(?: me| us)?|(?:ping|tell|wake|nudge|alert) (?:me|us)(?: up)?|let me know|nudge"
    r"|(?:reminder|alarm|timer)(?: for me)?)"
)
_AFTER_REQUEST = _pattern(rf"(?:^|{_REQUEST}(?: please| again)?)[ ,:]*$")
_TAKES_FOR = _pattern(rf"(?:^|{_REQUEST}|\b(?:it|one|set|(?:re)?schedule)) *$")
_ENDS_A_TIME = _pattern(
    r" *(?:$|[,.;:!?)-]|(?:to|that|about|of|and|so|for|on|in|at|with|please"
    r"|i|we|remind|because|instead|re)\b)"
)
# Between two times, these make the later one part of the message: "at 5 that the party is tomorrow".
_SAYS_WHAT = _pattern(
    r"\b(?:that|is|are|have|has|if|whether|due"
    r"|about (?=\w+day\b|tomorrow)|by (?=\w+day\b|\d))\b"
)
# These may: "at 8 to pay for the parking tomorrow".
_MAY_SAY_WHAT = _pattern(r"\b(?:about|of|for (?:the|my|our|his|her)|tell|ask|invite|book|reserve)\b")
# What a reminder is to say has begun: "remind me at 5 to".
_IN_MESSAGE = _pattern(r"\bremind (?:me|us)\b.*?\b(?:to|that|about) \w")
# Words that change the meaning of a time which they stand before, or after.
_BEFORE = _pattern(
    rf"\b(?:before|after|until|till|except|but|not|or|between|from|starting|since|last|past|other|every|each"
    rf"|next|early|late|half|quarter|twice|times|in|{_NTH}|{_UNIT}(?: on)?|{_MONTH}|\d+|{_NUMBER}"
    rf"|(?:\d+|{_NUMBER}) (?:and|to))[ ,-]*$"
)
_AFTER = _pattern(
    rf"[ ,(]*(?:(?:before|after|until|till|except|but|or|ago|from|starting|between|through|during|ish|next"
    rf"|last|this|early|late|earlier|when|unless|only|{_UNIT}|utc|gmt|[ecmp][sd]?t|bst|ces?t|[ap]m"
    rf"|eastern|central|pacific|(?!(?:it|is|its|about|that)\b)\w+ (?:\w+ )?(?<!the )(?<!s )time(?= to\b|\W*$)"
    rf"|in {_MONTH}|of (?:the |next |this )?(?:month|week)"
    rf"|(?:for|and) (?:the next |the rest |a few )?{_COUNT}?{_UNIT}"
    rf"|(?:and|to|&) (?:at |on )?(?:{_NUMBER}|{_WEEKDAY}|noon)|{_NUMBER})\b"
    r"|(?:(?:and|to|&|-|\+) ?(?:at |the )?)?\d)"
)
# Words elsewhere in a sentence that would repeat or shift its time, give it an hour, or give it a day.
_CHANGES = _pattern(
    rf"\b(?:{_EVERY} (?:other|few|second|\d)|twice|times a|(?:until|except) |fortnightly"
    r"|the (?:next|following) day"
    rf"|(?:{_UNIT}|night|evening) (?:before|after|earl(?:y|ier)|ahead|prior|in advance))"
)
_ENDS_A_REPEAT = _pattern(
    rf"\bfor (?:the next |the rest of the |a few )?{_COUNT}?(?:day|week|fortnight|month)s?\b"
)
_HINTS = _pattern(
    rf"\b(?:before|(?<!look )after|(?<!ask )(?<!check )(?<!out )when|(?!face|some|over|any)\w+time\b"
    rf"|at (?:\d|{_NUMBER}\b|half|dinner|breakfast|bed|dawn|dusk|sun)|\d\d?:\d\d)"
)
_OTHER_DAY = _pattern(
    rf"(?<!for )\b(?:yesterday|(?:next|this|the) (?:weekend|month|year)|in {_MONTH}|in a few {_UNIT}"
    rf"|on (?:christmas|easter|new year|halloween|payday|(?:\S+ ){{1,2}}(?:birth)?day))\b(?!['\u2019]s)"
)
# Words that are left where the time stood, between the request and the message: "remind me on payday to".
_LEFT_OVER = _pattern(
    r"(?:(?<=\bremind me )|(?<=\bremind us ))(?:(?:on|at|in|next|every|no|actually|sorry)\b"
    # One unknown word before "to", unless it is a verb as in "remind me at 5 go to the gym".
    r"|(?!(?:to|that|about|of|please|pls|again|not|i"
    r"|go|get|talk|speak|reply|write|head|need|drive|walk|run|listen|come|back)\b)\w+ to\b)"
)
# Real words that are spelt nearly like a day.
_NOT_DAYS = frozenset(("sundae", "sundaes", "sundry", "frida", "freida", "frieda", "saturn", "sturdy"))
_OPENING = _pattern(
    r"^(?:(?:hey|hi|ok|okay|please|pls|plz|also|and|(?:can|could|would|will) (?:you|u)"
    r"|(?:i )?need|i want|i'd like)\W+)*"
    rf"(?:(?:(?:set|add|create|make|give|send)(?: me| up)? )?(?:an? )?{_REQUEST}"
    r"|(?:don'?t|do not)(?: let me)? forget)\b[ ,:.-]*"
    r"(?:(?:please|again)\b *)?(?:(?:to|that|about|of|for|re)\b:? *)?"
)
# One number below a hundred, in words.
NUMBER_WORD = _NUMBER


def number(words: str) -> float:
    """Of "twenty-five", "3rd", "two and a half" or "three quarters of an". 1 for "a"."""
    whole, _, fraction = words.lower().partition(" and a ")
    found = re.findall(r"\d+(?:\.\d+)?|[a-z]+", whole.replace("quarters", "quarter"))
    values = [float(word) if word[0].isdigit() else _VALUES.get(word) for word in found]
    known = [value for value in values if value is not None] or [1]
    total = known[0] * 0.25 if len(known) > 1 and known[-1] == 0.25 else sum(known)
    return total + _VALUES.get(fraction.strip(), 0)


def length(words: str) -> tuple[float, float]:
    """The months and the seconds in "an hour and a half"."""
    months = seconds = 0.0
    # A last number with no unit is minutes, as in "2h30" and "in 5".
    for amount in re.findall(_AMOUNT, re.sub(r"(?<=\d)$", "m", words)):
        found = re.fullmatch(rf"(.*?(?<![a-z]))({_UNIT}|[smhdw])(?: and a (\w+))?", amount)
        assert found
        count, unit = number(found[1]) + _VALUES.get(found[3], 0), found[2]
        if unit.startswith(("month", "year")):
            months += count * (12 if unit[0] == "y" else 1)
        else:
            seconds += count * _SECONDS[unit[0]]
    return months, seconds


def weekdays(words: str) -> set[int]:
    """The days that "Mondays and Thursdays", "Monday to Friday" or "weekend" names. Monday is 0."""
    days: set[int] = set()
    last, is_range = 0, False
    for word in re.findall(rf"{_DAYS}|\bto\b|through|-", words):
        if word in ("to", "through", "-"):
            is_range = True
        elif word.startswith(("week", "work")):
            days |= {5, 6} if word == "weekend" else set(range(5))
        else:
            day = [name[:3].lower() for name in WEEKDAYS].index(word[:3])
            days |= {(last + step) % 7 for step in range((day - last) % 7 + 1)} if is_range else {day}
            last, is_range = day, False
    return days


def in_phrase(phrase: str) -> Parts:
    """The parts of a text that is a time and nothing else."""
    text = _tidy(phrase).rstrip(".!?")
    if not text:
        raise NoTime
    if re.fullmatch(rf"(?:\+|for )?{_LENGTH}", text, re.IGNORECASE):
        text = "in " + text.lower().removeprefix("for ").removeprefix("+")
    parts = list(_scan(text))
    if _without(text, parts):
        raise unread(text)
    return _by_kind(parts)


def in_sentence(sentence: str) -> tuple[Parts, str]:
    """The parts of the time in a sentence, and the rest of the sentence."""
    text = _tidy(sentence)
    runs = [run for run in _runs(text) if _is_meant(text, run)]
    if not runs:
        raise NoTime
    if len(runs) > 1:
        runs = _chosen(text, runs)
    for run in runs:
        _require_whole(text, run)
    parts = [part for run in runs for part in run]
    kinds, rest = _by_kind(parts), _without(text, parts)
    has_day = not _is_hour_only(parts)
    doubts = (
        (_CHANGES, True),
        (_LEFT_OVER, True),
        (_ENDS_A_REPEAT, "repeat" in kinds),
        (_HINTS, not _has_hour(parts)),
        (_OTHER_DAY, not has_day),
    )
    for pattern, applies in doubts:
        if applies and (found := pattern.search(rest)):
            raise unread(" ".join(rest[found.start() :].partition(" to ")[0].split()[:4]))
    if not has_day and (word := _misspelt_day(rest)):
        raise unread(word)
    return kinds, rest


def _require_whole(text: str, run: list[Part]) -> None:
    """Raises if a word beside these parts may change what they mean."""
    start, end = run[0].match.start(), run[-1].match.end()
    before, after = _BEFORE.search(text[:start]), _AFTER.match(text, end)
    # "Call May at 5" and "buy 2 in an hour" are safe: there a preposition opens the time.
    is_opened = re.match(r"(?i)(?:at|in|on|every|each|tom|ton|tod|this)", run[0].match[0])
    harmless = rf"{_MONTH}|in|one" + (rf"|\d+|{_NUMBER}|early|late" if _has_hour(run) else "")
    harmless += rf"|{_UNIT}" if run[0].kind == "repeat" or run[0].match[0].lower().startswith("at ") else ""
    if before and is_opened and re.fullmatch(rf"(?i)(?:{harmless})\W*", before[0]):
        before = None
    if before or after:
        raise unread(text[before.start() if before else start : after.end() if after else end])
    # "18:00" after an unknown word may be a verse, or follow a day in another language.
    ends_a_message = _IN_MESSAGE.search(text[:start]) and re.fullmatch(
        r"(?:1[3-9]|2\d):\d[05]\W*", text[start:]
    )
    if re.fullmatch(r"\d+:\d+", run[0].match[0]) and not (
        ends_a_message or _AFTER_REQUEST.search(text[:start])
    ):
        raise unread(" ".join([*text[:start].split()[-2:], text[start:end]]))


def subject(rest: str) -> str:
    """What is to be said: "take the bread out", of "please remind me to take the bread out"."""
    text, asked = _OPENING.subn("", rest, count=1)
    text = text if asked else re.sub(r"(?i)^to ", "", text)
    return re.sub(r"(?i)(?:[ ,.]+(?:please|pls|thanks|thank you|remind me)){0,3}[ ,.!?]*$", "", text)


def unread(words: str) -> UnclearTime:
    return UnclearTime(f'When do you mean by "{words[:80]}"? {EXAMPLES}')


def _misspelt_day(text: str) -> str | None:
    from difflib import get_close_matches

    days = [*map(str.lower, WEEKDAYS), "tomorrow"]
    words = (word for word in re.findall(r"[a-z]{5,10}", text.lower()) if word not in (*days, *_NOT_DAYS))
    return next((word for word in words if get_close_matches(word, days, cutoff=0.8)), None)


def _tidy(text: str) -> str:
    if len(text) > MAX_CHARS:
        raise UnclearTime(f"That is too long to find a time in. When should it be? {EXAMPLES}")
    return " ".join(text.split())


def _scan(text: str) -> Iterator[Part]:
    """The longest part at each place, from left to right."""
    position = 0
    while start := _START.search(text, position):
        found = [
            Part(kind, match) for kind, form in _patterns() if (match := form.match(text, start.start()))
        ]
        part = max(found, key=lambda each: each.match.end(), default=None)
        position = part.match.end() if part else start.end()
        if part:
            yield part


def _runs(text: str) -> list[list[Part]]:
    """Parts that stand side by side."""
    runs: list[list[Part]] = []
    parts = list(_scan(text))
    if sum(not _is_number(part) for part in parts) > MAX_PARTS:
        raise UnclearTime(f"That names too many times. When should it be? {EXAMPLES}")
    for part in parts:
        if runs and _GAP.fullmatch(text, runs[-1][-1].match.end(), part.match.start()):
            runs[-1].append(part)
        else:
            runs.append([part])
    for run in runs:
        is_asked = len(run) > 1 and _AFTER_REQUEST.search(text[: run[0].match.start()])
        # A number with no "at" is an hour in "7 in the morning" and "remind me 8 tonight".
        # It is none in "buy 2 tomorrow".
        while run and _is_number(run[0]) and not (len(run) > 1 and (is_asked or run[1].kind == "daypart")):
            del run[0]
        # A part of the day that comes first names a thing: "movie night tomorrow".
        if len(run) > 1 and run[0].kind == "daypart" and not (is_asked or run[0].get("lead")):
            del run[0]
        while len(run) > 1 and _is_number(run[-1]) and not _ENDS_A_TIME.match(text, run[-1].match.end()):
            del run[-1]
        if run and _is_number(run[-1]) and run[-1].match[0].lower() == "one":
            del run[-1]
    return [run for run in runs if run]


def _is_number(part: Part) -> bool:
    return "plain" in part.match.re.groupindex and not part.get("bare")


def _has_hour(parts: list[Part]) -> bool:
    return any(part.kind in ("clock", "delay") for part in parts)


def _is_hour_only(parts: list[Part]) -> bool:
    return all(part.kind in ("clock", "daypart") for part in parts)


def _is_meant(text: str, run: list[Part]) -> bool:
    """False for words that only look like a time: "the morning pills", "lunch for Friday", "the sun"."""
    first = run[0]
    before, words = text[: first.match.start()], first.match[0].lower()
    in_message = _IN_MESSAGE.search(before)
    is_asked = bool(_AFTER_REQUEST.search(before)) and not in_message
    if first.kind == "second clock" or (
        words.startswith("for ") and (in_message or not _TAKES_FOR.search(before))
    ):
        return False
    if in_message and re.search(r"(?i)\b(?:move|change|switch|push|reschedule) .* to $", before):
        return False
    # A day that opens the name of a thing: "Sunday roast".
    goes_on = not any(each.match(text, run[-1].match.end()) for each in (_ENDS_A_TIME, _AFTER))
    if in_message and goes_on and words == first.get("name") and not _has_hour(run):
        return False
    if first.kind == "repeat" and re.match(r"(?i) (?:reminder|alarm)\b", text[first.match.end() :]):
        return True
    if re.search(r"(?i)\b(?:the|my|our|a|his|her|their|good) $", before) and first.kind != "delay":
        return False
    if len(run) > 1 or (is_asked and not (first.get("nth") and words.startswith("the ") and not before)):
        return True
    ends = bool(_ENDS_A_TIME.match(text, first.match.end()))
    match first.kind:
        case "daypart":
            return bool(first.get("lead"))
        case "weekday":
            return first.get("name") not in ("sat", "sun", "wed", "mon") or words != first.get("name")
        case "repeat" if words == first.get("unit"):
            return ends
        case "clock":
            return ends or not first.get("bare")
        case "day" if first.get("digits") or (first.get("nth") and not first.get("month")):
            return ends and (words.startswith("on ") or len(first.get("digits")) > 5)
    return True


def _chosen(text: str, runs: list[list[Part]]) -> list[list[Part]]:
    """Of several times in a sentence, those that say when to remind. The others are part of the message."""
    kinds = [part.kind for run in runs for part in run]
    if "weekday" in kinds and "day" in kinds:
        kinds.append("day")
    clashes = len(set(kinds)) < len(kinds) or ("delay" in kinds and "clock" not in kinds)
    between = (runs[0][-1].match.end(), runs[-1][0].match.end())
    if not (clashes or _SAYS_WHAT.search(text, *between)):
        if _is_hour_only(runs[0]) and _MAY_SAY_WHAT.search(text, between[0], runs[-1][0].match.start()):
            raise _which(runs[0], runs[-1])
        return runs
    # A time that follows "remind me" counts before one that merely opens the sentence.
    asked = [run for run in runs if _AFTER_REQUEST.search(text[: run[0].match.start()])]
    chosen = next((run for run in asked if run[0].match.start()), asked[0]) if asked else None
    if chosen and _stands_alone(text, chosen, [part for run in runs if run is not chosen for part in run]):
        return [chosen]
    raise _which(runs[0], runs[-1])


def _stands_alone(text: str, run: list[Part], others: list[Part]) -> bool:
    """Whether the time of the request needs nothing from the other times in its sentence."""
    if re.match(r"(?i)[ ,]*(?:and|or|then)\b", text[run[-1].match.end() :]):
        return False
    if run[0].kind != "repeat" and any(part.kind == "repeat" for part in others):
        return False
    if not _has_hour(run):
        return not _has_hour(others)
    # "My talk is on Friday at 9am, remind me at 8" takes its day and its half of the day from the talk.
    earlier = [part for part in others if part.match.start() < run[0].match.start()]
    return not (_is_hour_only(run) and any(part.kind != "clock" or part.get("meridiem") for part in earlier))


def _by_kind(parts: list[Part]) -> Parts:
    kinds: dict[str, Part] = {}
    for part in parts:
        if (other := kinds.setdefault(part.kind, part)) is not part:
            raise _which([other], [part])
    return kinds


def _which(*runs: list[Part]) -> UnclearTime:
    one, other = (" ".join(part.match[0] for part in run) for run in runs)
    return UnclearTime(f'I see both "{one}" and "{other}". When exactly should it be? Give one day and time.')


def _without(text: str, parts: list[Part]) -> str:
    for part in reversed(parts):
        text = f"{text[: part.match.start()].rstrip(' ,')} {text[part.match.end() :].lstrip(' ,')}"
    return re.sub(r" (?=[.!?]+$)", "", text).strip(" ,")
