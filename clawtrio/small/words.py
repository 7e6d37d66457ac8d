"""The English that shows what kind of thing a message is about. No I/O."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from clawtrio.automation.stems import stem


def _any(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})(?!\w)", re.IGNORECASE)


_NOT = r"don'?t|do not|never|no need to|needn'?t|no longer|not"
_ALERT = r"remind|ping|nudge|alert|notify|nag|buzz|wake|poke|prompt|warn|bug|beep"
_ALARM = r"reminders?|alarms?|timers?|alerts?|nudges?|pings?|notifications?|countdown|heads[- ]up|shout"
_TAKE_AWAY = (
    r"cancel\w*|delet\w+|remov\w+|stop|scrap|scratch|^bin|drop|ditch|kill|clear|erase|wipe|nix|axe|unset|disable|"
    r"dismiss|discard|skip|quit|forget|rid of|never ?mind|unschedule|strike|"
    r"(?:turn|switch|take|call|cross|tick|check|knock|shut)(?: [\w:'-]+){0,5}? off"
)
_NO_NEED = (
    rf"no (?:more|longer|need|{_ALARM})|any ?more|unnecessary|can go|enough|changed my mind"
    rf"|(?:is|are)n'?t (?:needed|necessary)"
    rf"|(?:{_NOT}|won'?t)(?: \w+)? (?:need\w*|want|bother|(?:{_ALERT})\w*)"
)
_CREATE = r"an?|new|another|set|add|create|schedule|start"
_ASKS = r"what(?:'?s)?|when(?:'?s)?|where(?:'?s)?|who(?:'?s|m|se)?|which|why|how"

# Reminders

# "Don't forget" asks to keep something, although each of its words alone asks the opposite.
DONT_FORGET = _any(rf"(?:{_NOT}|can'?t|mustn'?t|won'?t)(?: \w+){{0,2}} (?:forget|miss)")
ALARM = _any(_ALARM)
ABOUT_REMINDERS = _any(rf"{_ALARM}|remind(?:ing|ed)?|(?:{_ALERT})\w* (?:me|us)")
# "Ping me", "set an alarm", "pasta timer".
ASKS_TO_REMIND = _any(
    rf"(?:{_ALERT}|mind reminding|keep reminding|start reminding) (?:me|us)|^(?:please )?remind"
    r"|be (?:reminded|woken|notified)"
    rf"|(?:{_CREATE})(?: (?!my|the|of|all)[\w:-]+){{0,3}} (?:{_ALARM})"
    r"|^(?:[\w:-]+ ){0,2}(?:reminder|alarm|timer)"
)
CREATES = _any(_CREATE)
# These ask for a reminder only beside a time.
ASKS_TO_BE_TOLD = _any(
    r"(?:tell|message|text|call|ask|give|send|get) (?:me|us)|let (?:me|us) know|make sure|remember"
)
MUST = _any(r"(?:I|we)(?:'ve)? (?:need to|have to|must|got to|gotta|should)")
# "Tell me at five to leave".
ME_THEN_A_SUBJECT = re.compile(r"(?i)\b(?:me|us)\b.*(?: to| about| that|:) ")
# "The bread reminder", which is there already.
KNOWN_REMINDER = _any(
    rf"(?:the|my|our|that|this|those|these|all|any)(?: (?!an?\b)[\w:'-]+){{0,3}} (?:{_ALARM})"
)
ABOUT_PLANS = _any(
    r"schedule\w*|upcoming|coming up|planned|plans|pending|agenda|calendar|lined up|queued|due|set|got on"
)
# "Timer 4 min": a delay with no "in".
BARE_DELAY = re.compile(r"(?i)(?<!in )(?<!every )\b(\d+ ?(?:min(?:ute)?s?|h(?:ou)?rs?))(?=\W*$|[,:])")

# Removing and refusing

REMOVAL = _any(rf"{_TAKE_AWAY}|{_NO_NEED}|del|(?:take|go|do)(?: [\w:'-]+){{0,5}}? away|(?:{_ALARM}) off")
# A removal that is asked for in a remark: "I don't need it", "you can drop it".
WISHED_AWAY = _any(
    rf"{_NO_NEED}|(?:can|could|may|to|let's|should)(?: just)? (?:{_TAKE_AWAY})"
    rf"|(?:'d like|would like|want|need) (?:the|my|that) .* (?:{_TAKE_AWAY}|off)"
)
CANCEL_IT = re.compile(r"(?i)\W*cancel (?:it|that|this)\W*")
REFUSAL = _any(
    rf"(?:{_NOT})(?: ever)? (?:{_TAKE_AWAY}|add|put|set|save|store|remember|note|write|create|make)"
)

# Facts

ASKS_TO_KEEP = _any(
    r"remember|memori[sz]e|(?:make|take) (?:a )?note(?: of)?|note(?: down| to self)?|save"
    r"|store(?= this| that|:| my| the)|(?:keep|log) (?:this|that)|record|(?:keep|bear)(?: \w+)? in mind"
    r"|keep (?:track|a note|a record) of|(?:hold|hang) on ?to|(?:write|jot|put)(?: \w+)? down"
    r"|fyi|for (?:future reference|the record|later|next time|your (?:notes|records|information))"
    r"|(?:you (?:should|must|to|need to)|so you|so that you) know|(?:to|in) (?:your )?(?:memory|notes)"
)
# What tells "save this: …" from "save me a seat".
INTRODUCES_A_FACT = re.compile(r"(?i)\b(?:remember|memori[sz]e|note|mind|that|this|it|fyi)\b|:")
REMEMBER_TO = _any(r"remember(?: me)? to|remember (?:at|in|on|tomorrow|every)")
# "Remember my code?"
ASKS_IF_REMEMBERED = re.compile(r"(?i)\bremember (?!that\b)[^.:!]*\?")
# What follows "remind me" where it asks for a fact.
OF_A_FACT = _any(r"again|of|my|the")
ASKS_TO_FORGET = _any(r"forget|delete|remove|erase|wipe")
# The speaker's own memory. Chat often leaves out the "I" of "I can't remember".
OWN_MEMORY = _any(
    r"(?:(?:I|we)(?: still| can'?t| don'?t| do not| cannot| can| always| never)?|^can'?t)"
    r" (?:remember|recall|forg[eo]t)"
)
ABOUT_MEMORY = _any(
    r"remember|recall|(?:told|tell) you|I (?:say|said|mention\w*)|know about (?:me|my|us)|noted|saved"
)
# "What car do I drive?" asks for a fact, and "what should I cook?" for advice.
ASKS_FOR_A_FACT = _any(
    r"what|whats|which|where|wheres|when|whens|who|whos|how (?:old|tall|many|much)|^(?:do|am|have|is|are)"
)
ASKS_FOR_MY_OWN = _any(r"(?:what|where|when|who)(?:'?s| is| are| was) (?:my|our)|^(?:do (?:I|we) have|am I)")
ASKS_FOR_ADVICE = _any(r"should|shall|can(?!')|could|would|if|need")
ABOUT_SELF = re.compile(r"(?i)(?:my|our) .+ (?:is|are) |I(?:'m| am) allergic")
# What makes a remark about oneself worth keeping: a number, a name, or a word for something that lasts.
LASTING = re.compile(
    r"\d|(?<=[a-z] )(?!I\b)[A-Z]|\b(?:name|called(?= \w+\W*$)|favou?rite|allergic|birthday|password|code)\b"
)
PASSING = re.compile(r"(?i)\bto(?:day|night)\b|!")

# Lists

LIST = re.compile(r"(?i)list\b")
TO_DO_LIST = _any(r"to-?dos?|to do(?: list|(?=:))|(?:have|left|got) to do\W*$|todolist|tasks? list|my tasks")
SHOPPING_LIST = _any(
    r"(?:to|on|for) (?:the |my |our )?shopping|shopping(?= ?[:+])|groceries|^shopping\W*$"
    r"|(?:shopping|grocery) ?list"
)
# The one or two words before "list".
LIST_NAME = re.compile(
    r"(?i)(?:^|\b(?:the|my|our|an?|to|on) )((?:(?!(?:the|my|our|to|on) )[\w-]+ ){1,2})list\b"
)
ABOUT_LISTS = _any(
    r"\w*lists?|shopping|grocer\w+|to-?dos?|to do|buy|shops?|store|supermarket|tasks?|out of|low on"
)
ASKS_TO_ADD = _any(
    r"add\w*|put|stick|pop|throw|chuck|include|append|write|jot|note|needs?|buy|get|out of"
    r"|low on|goes|go on|onto|(?:on|to)(?: [\w-]+){0,3} list|(?:list|shopping|groceries|to-?do) ?[:+-]"
)
BEGINS_WITH_ADD = re.compile(r"(?i)\W*(?:also |and )?add\b")
WANTED = _any(r"we(?:'re| are|'ve| have)? (?:also )?(?:need(?! to)|(?:run |ran |all |nearly )?out of)")
OFF_THE_LIST = _any(r"off|bought|got|done|finished")
# "Note that the list is on the fridge" is a fact, and "note that we need milk" is an item.
FACT_ABOUT_A_LIST = re.compile(r"(?i)\bthat (?!.*\b(?:add|put|needs?|want)\b)")
ASKS_TO_SHOW = _any(
    r"show|read|see|view|display|print|open|tell|give|send|check|(?:pull|bring) up|look|go over|^list"
    r"|I (?:need|want)(?: to know)? (?:the|my|our)"
)

# Sums

ASKS_TO_WORK_OUT = _any(r"calc\w*|work out|you")
ASKS_FOR_AN_AMOUNT = _any(r"how (?:much|many)|total|calc\w*|work out|average")

# The form of a sentence

SELF = _any(r"i|my|mine|we|our")
PERSONAL = _any(r"i|my|mine|we|our|me")
THANKS = _any(r"^(?:thanks?|thank you|cheers) for")
POLITE = _any(
    r"(?:can|could|would|will) (?:you|we|i)|please|(?:do you )?mind|how about|any chance"
    r"|(?:ok|okay|yeah|alright)(?=\?)"
)
_CLAUSE_END = re.compile(r"(?i)[.,;:!?-] | (?:but|and|so) ")
# A subject, a finite verb or a greeting. An order has none of them.
_SUBJECT = _any(
    r"i|we|you|he|she|they|it|that|there|is|was|are|were|has|had|will|got|went|good|happy|nice|lovely|bye|see"
)
_AUXILIARY = r"do|did|does|have|has|had|is|are|am|was|were"
_QUESTION = re.compile(
    # A clause that opens with a question word, though not "how about" or "when I leave"; or with a verb.
    rf"(?i)(?:^|[.,;:!?] )(?:(?:and|so|ok|okay|hey|hi)\W+)*(?:(?:{_ASKS})\b"
    r"(?! about| an? | you| I\b| we\b| it'?s)"
    rf"|(?:{_AUXILIARY}) (?:i|we|you|there|my|the|it|any\w*)\b(?! mind| possible| able| a way| any chance))"
    # One within a sentence that has no punctuation: "I'm here what do we need".
    rf"|\b(?:what|where|when|which) (?:{_AUXILIARY}) (?:i|we)\b"
    # One that is reported: "tell me what …".
    rf"|\b(?:remind me|tell me|remember|recall|know)(?: again| of)?,? (?:{_ASKS}|if|whether)\b(?! to |.*: )"
)
_ORDER = _any(rf"^(?:{_ALERT}|{_TAKE_AWAY}|add|put|set|note)|possible to|able to|a way to")

_FILLERS = frozenset(
    """
    a about again all already also am an and any anymore are as at be been but by can could d did do does
    don dont for from get got had has have he hello her hey hi his how i if in is it its just know ll longer
    m me mine more much my need no not now of off ok okay on one or our out please pls re s she so t tell
    thank thanks that the their them there they thing this to u up us ve want was we were what whats when
    where which who why will with would you your
    """.split()  # noqa: SIM905
)
# A slip in one of these would hide what a message is about.
_KEY_WORDS = (
    "remind",
    "reminder",
    "reminders",
    "remember",
    "cancel",
    "delete",
    "shopping",
    "tomorrow",
    "minutes",
)
# The spellings of chat. Each becomes one word, so that a message keeps its count of words.
_SHORTHAND = {
    "u": "you", "ya": "you", "ur": "your", "im": "I'm", "ive": "I've", "dont": "don't", "cant": "can't",
    "wat": "what", "wot": "what", "wats": "what's", "wots": "what's", "abt": "about", "pls": "please",
    "plz": "please", "nvm": "nevermind", "msg": "message",
}  # fmt: skip
_THIRD_PERSON = {
    **dict.fromkeys(("i", "me", "we"), "the user"),
    **dict.fromkeys(("my", "our"), "the user's"),
    **dict.fromkeys(("i'm", "we're"), "the user is"),
}
# Common in English, and rare in other languages. "In", "an", "me" and "was" are not.
_ONLY_ENGLISH = _any(
    r"the|and|you|your|our|it|its|this|that|these|they|there|she|his|from|with|about|been|does|did|could|"
    r"would|should|\w+n't|I'\w+|what|whats|when|where|who|which|why|how|some|any|every|please|thanks?|"
    r"hello|hi|hey|yes|good|great|nice|welcome|give|tell|write|two|three|four|five|sorry|today|tomorrow|need|remind"
)
# Each of these is a word of some other language too, so it takes two.
_OFTEN_ENGLISH = _any(r"I|my|to|for|at|of|is|are|be|have|has|had|can|not|out|off|up|on|by")
_REAL_WORDS = _any(
    r"re(?:mind|member|main)(?:s|ed|ing|der)?|cancel(?:s|l?ed)|cancer|delet(?:ed|es)|deplete"
    r"|[csw]?hopping|chopping"
    r"|s[hlt][io]pping|members?|minut(?:e|en|os?|i)|minus|rewind|render|reindeer|[dn]\w+ember"
)


def tidy(text: str) -> str:
    """On one line, with plain apostrophes, and with shorthand and slips in the key words mended."""

    def mended(found: re.Match[str]) -> str:
        word = found[0].lower()
        if word in _SHORTHAND:
            return _SHORTHAND[word]
        if not 5 <= len(word) <= 10 or word in _KEY_WORDS or _REAL_WORDS.fullmatch(word):
            return found[0]
        close = get_close_matches(word, _KEY_WORDS, 1, 0.82)
        return close[0] if close and close[0][0] == word[0] else found[0]

    text = " ".join(text.replace("\u2019", "'").split())
    return re.sub(r"(?<![\w'/@-])(?:u|[A-Za-z][a-z]+)(?![\w'/@-])", mended, text)


def is_english(text: str) -> bool:
    """Whether it shows that it is, with a common word in every ten. "Gate code" shows nothing."""
    common = len(_ONLY_ENGLISH.findall(text)) + len(_OFTEN_ENGLISH.findall(text)) / 2
    return common >= max(1, len(re.findall(r"[^\W\d_]{1,12}", text)) / 10)


def in_third_person(text: str) -> str:
    """A small model takes "I" in a document for itself."""
    return re.sub(r"[\w']+", lambda word: _THIRD_PERSON.get(word[0].lower(), word[0]), text)


def last_clause(text: str) -> str:
    return _CLAUSE_END.split(text)[-1]


def is_question(text: str) -> bool:
    """A polite request is none, although it has a question mark."""
    return bool(
        _QUESTION.search(text) or (text.endswith("?") and not (POLITE.search(text) or _ORDER.search(text)))
    )


def is_remark(text: str) -> bool:
    """Whether it is a sentence about someone or something, as against an order or a bare note."""
    return bool(_SUBJECT.search(POLITE.sub("", text)))


def content(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order."""
    return [stem(word) for word in re.findall(r"\w+", text.casefold()) if word not in _FILLERS]


def is_from(part: str, text: str) -> bool:
    """Whether `part` says something, and only in words that `text` has."""
    return bool(found := set(content(part))) and found <= set(content(text))


def without(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(" ", text)
    return text
