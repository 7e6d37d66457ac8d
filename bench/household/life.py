"""A made-up house of five, and what it asks of its assistant. The same seed gives the same month."""

import itertools
import random
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bench.recall_cost import Prose
from bench.rig.photos import photos
from tests.media.documents.kit import changed, pdf_of

PEOPLE = {"first": 1001, "second": 1002, "third": 1003, "fourth": 1004, "fifth": 1005}
OWNER, GROUP = PEOPLE["first"], -1001000000001
OUTAGE_HOUR = 13
BRIEFING = "Make the morning briefing"
# The owner and one member have a briefing, and the others a reminder, each day at that time.
HAVE_BRIEFINGS, DAILY_CRON = (1001, 1002), "15 7 * * *"


class Call(NamedTuple):
    """A tool that the model calls, and words that its result must have."""

    tool: str
    arguments: dict
    expected: str


class File(NamedTuple):
    name: str
    content: bytes
    # Words of a document that must reach the model.
    expected: str = ""


class Errand(NamedTuple):
    kind: str
    sender: int
    chat: int
    text: str
    calls: tuple[Call, ...] = ()
    file: File | None = None


class Life:
    """Each method named in `A_DAY` gives one person's errand, without its sender and chat."""

    # How many of each kind the whole house sends in a day.
    A_DAY = (
        ("chat", 70),
        ("group", 15),
        ("shopping", 6),
        ("web_search", 6),
        ("web_fetch", 4),
        ("memory_search", 5),
        ("fact", 3),
        ("reminder", 4),
        ("note", 3),
        ("command", 1),
        ("photo", 3),
        ("pdf", 1),
        ("word", 1),
    )

    def __init__(self, url, *, is_brief):
        """`is_brief` keeps one errand of each kind a day, and a few of its hours."""
        # The times at which the house is awake. Nobody writes in the last two, so that each reminder comes.
        self.hours = [8, OUTAGE_HOUR, 21, 22] if is_brief else [half / 2 for half in range(14, 45)]
        self.prose, self._dice, self._url = Prose(), random.Random(1), url
        self._is_brief, self._numbers = is_brief, itertools.count(1000)
        self._photos = photos(1 if is_brief else 12, (1280, 960), 300_000, from_camera=False)
        # A rare word that each person said on an earlier day, for them to search for.
        self._said = {}

    def settling_in(self):
        for person in PEOPLE.values():
            is_task = person in HAVE_BRIEFINGS
            job = {"action": "add", "cron": DAILY_CRON, "text": BRIEFING if is_task else "Take the tablets"}
            calls = [Call("cron", job | {"task": is_task}, job["text"])]
            if is_task:
                checks = {"path": "HEARTBEAT.md", "content": "- Say if something on my list is due.\n"}
                calls.append(Call("write", checks, "HEARTBEAT.md"))
            self._said[person] = word = self._rare_word()
            yield Errand("daily job", person, person, f"Every morning, please. {word}", tuple(calls))

    def day(self):
        """The errands of each half hour."""
        plan, said = defaultdict(list), {}
        for kind, count in self.A_DAY:
            for _ in range(1 if self._is_brief else count):
                person = OWNER if kind == "command" else self._dice.choice(list(PEOPLE.values()))
                text = self.prose.line(self._dice.randint(4, 40))
                if kind == "chat":
                    said[person] = self._rare_word()
                    text += f" {said[person]}"
                more = {} if kind in ("chat", "group") else getattr(self, kind)(person)
                errand = Errand(kind, person, GROUP if kind == "group" else person, text, **more)
                plan[self._dice.choice(self.hours[:-2])].append(errand)
        self._said |= said
        return plan

    def reply(self):
        """Markdown of about 100 words on average, and now and then more than one message holds."""
        count = min(int(self._dice.lognormvariate(0.8, 0.8)) + 1, 30)
        line = self.prose.line
        forms = (
            lambda: f"{line(30).capitalize()}. It\u2019s {line(8)}.",
            lambda: f"**{line(2)}**: {line(20)} \N{SLIGHTLY SMILING FACE}",
            lambda: "\n".join(f"- {line(7)}" for _ in range(4)),
            lambda: f"{line(25)} [{line(2)}](https://example.org/{line(1)}), `{line(1)}`.",
        )
        return "\n\n".join(self._dice.choice(forms)() for _ in range(count))

    def _rare_word(self):
        return f"quince{next(self._numbers)}"

    def shopping(self, _):
        item = self._rare_word()
        edits = [("add", [item], item), ("show", [], item), ("remove", [item], item)]
        asked = [({"action": action, "name": "shopping", "items": items}, x) for action, items, x in edits]
        return {"calls": tuple(Call("lists", *each) for each in asked)}

    def web_search(self, _):
        word = self._rare_word()
        return {"calls": (Call("web_search", {"query": word}, f"All about {word}"),)}

    def web_fetch(self, _):
        word = self._rare_word()
        return {
            "calls": (Call("web_fetch", {"url": f"{self._url}/file/page/{word}"}, f"# All about {word}"),)
        }

    def memory_search(self, person):
        query = f"{self._said[person]} {self.prose.line(2)}"
        return {"calls": (Call("memory_search", {"query": query}, self._said[person]),)}

    def fact(self, _):
        fact = f"{self._rare_word()} {self.prose.line(8)}"
        asked = {"fact": fact, "household": self._dice.random() < 0.3}
        return {"calls": (Call("remember", asked, "Remembered for"),)}

    def reminder(self, _):
        text = f"Fetch {self._rare_word()}"
        return {"calls": (Call("cron", {"action": "add", "at": "50m", "text": text}, text),)}

    def note(self, _):
        path, text = f"memory/{self._rare_word()}.md", self.prose.line(150)
        write = Call("write", {"path": path, "content": text}, path)
        return {"calls": (write, Call("read", {"path": path}, text))}

    def command(self, _):
        return {"calls": (Call("exec", {"command": "echo $((6 * 7))"}, "42"),)}

    def photo(self, _):
        # Bytes after a JPEG's end make each file a new one.
        return {"file": File("", self._dice.choice(self._photos) + self._rare_word().encode())}

    def pdf(self, _):
        word = self._rare_word()
        pages = [f"{word} {self.prose.line(12)}" for _ in range(self._dice.randint(1, 12))]
        return {"file": File("letter.pdf", pdf_of(pages), word)}

    def word(self, _):
        word = self._rare_word()
        added = "".join(f"<w:p><w:r><w:t>{word} {self.prose.line(60)}</w:t></w:r></w:p>" for _ in range(10))
        edit = {"word/document.xml": lambda xml: xml.replace(b"<w:body>", f"<w:body>{added}".encode())}
        with tempfile.TemporaryDirectory() as folder:
            content = changed("letter.docx", Path(folder, "letter.docx"), edit).read_bytes()
        return {"file": File("letter.docx", content, word)}
