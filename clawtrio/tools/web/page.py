"""A response's body as text that a model can read: HTML loses its scripts, menus and markup."""

import re
from collections import Counter
from html.parser import HTMLParser
from urllib.parse import urljoin

import webencodings

_CHARSET = re.compile(r"""(?:charset|<\?xml[^>]{0,80}encoding)\s*=\s*["']?([\w:.-]+)""", re.IGNORECASE)
_LOOKS_LIKE_HTML = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_UNREAD = {"script", "style", "template", "svg", "nav", "iframe", "select", "button", "noscript", "dialog"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_PARAGRAPHS = {"p", "pre", "table", "blockquote", "hr", "article", "section", "main", "figure", *_HEADINGS}
_LINES = {"div", "br", "li", "tr", "dt", "dd", "ul", "ol", "header", "footer", "aside", "form", "summary"}
# Elements whose end tag may be left out, so there is no telling where a hidden one stops.
_OPEN_ENDED = {"p", "li", "dt", "dd", "tr", "td", "th", "thead", "tbody", "option", "html", "body", *_VOID}
_MAX_DEPTH = 256
# Parsing runs in a thread, which cannot be cancelled, so this limit bounds its time.
MAX_TAGS = 150_000
_MAX_LINK_CHARACTERS = 500
# A <main> with less than this is a placeholder, and the text is elsewhere.
_MIN_MAIN_CHARACTERS = 200


def page_text(body: bytes, content_type: str, url: str, *, markdown: bool) -> str | None:
    """None if the body is not text."""
    in_body = "html" in content_type.lower() or "xml" in content_type.lower() or not content_type
    label = _CHARSET.search(content_type + (f" {body[:2048].decode('latin-1')}" if in_body else ""))
    encoding = (webencodings.lookup(label[1]) if label else None) or webencodings.UTF8
    text: str = webencodings.decode(body, encoding)[0]
    if "\0" in text[:2048]:
        return None
    if "html" in content_type.lower() or (not content_type and _LOOKS_LIKE_HTML.match(text)):
        return html_text(text, url, markdown=markdown)
    return text.strip()


def html_text(html: str, url: str = "", *, markdown: bool = False) -> str:
    unread = html.split("<", MAX_TAGS + 1)[-1] if html.count("<") > MAX_TAGS else ""
    if unread:
        html = html[: -len(unread) - 1]
    reader = _Reader(url, markdown)
    # A last tag flushes the text. `close` would take quadratic time over unfinished tags. A numeric
    # reference of thousands of digits is more than `int` accepts.
    reader.feed(re.sub(r"&#\d{16,}", "\ufffd", html) + "<br>")
    main = "".join(reader.main).strip()
    text = main if len(main) >= _MIN_MAIN_CHARACTERS else "".join(reader.whole).strip()
    if unread:
        text = f"[Only the first {MAX_TAGS:,} tags were read.]\n{text}"
    title = " ".join("".join(reader.title).split())
    return f"Title: {title}\n\n{text}".strip() if title else text


class _Reader(HTMLParser):
    """Collects a page's visible text, as plain text or Markdown."""

    def __init__(self, url: str, markdown: bool) -> None:
        super().__init__()
        self.title: list[str] = []
        self.whole: list[str] = []
        self.main: list[str] = []
        self._url = url
        self._markdown = markdown
        # The open elements: tag, whether it hides its content, and the markup that closes it.
        self._stack: list[tuple[str, bool, str]] = []
        self._open: Counter[str] = Counter()
        self._hidden = 0
        self._list_counts: list[int | None] = []
        # Held back until text follows, so that an empty element leaves nothing.
        self._gap = ""
        self._prefix = ""
        self._openers = ""

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers read `<![...>` as a comment; the base class raises on kinds that it does not know."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        self._separate(tag)
        if tag == "base":
            self._url = self._link(attributes.get("href")) or self._url
        elif tag == "img" and (alt := attributes.get("alt")):
            self.handle_data(f" {alt} ")
        elif not self._hidden:
            self._start_line(tag)
        if tag in _OPEN_ENDED or (len(self._stack) >= _MAX_DEPTH and tag not in ("script", "style")):
            return
        hides = tag in _UNREAD or "hidden" in attributes
        opener, closer = self._markup(tag, attributes) if self._markdown and not self._hidden else ("", "")
        self._openers += opener
        self._stack.append((tag, hides, closer))
        self._open[tag] += 1
        self._hidden += hides
        if tag in ("ul", "ol"):
            self._list_counts.append(0 if tag == "ol" else None)

    def handle_endtag(self, tag: str) -> None:
        while self._open[tag]:
            closed, hid, closer = self._stack.pop()
            if closer and self._openers:
                self._openers = self._openers.removesuffix({"\n": "```\n", "]": "["}.get(closer[0], closer))
            elif closer:
                self._write(closer)
            self._open[closed] -= 1
            self._hidden -= hid
            if closed in ("ul", "ol"):
                self._list_counts.pop()
            if closed == tag:
                break
        if tag == "li" or tag in _HEADINGS:
            self._prefix = ""
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._hidden:
            return
        if self._open["title"]:
            self.title.append(data)
            return
        verbatim = self._open["pre"] > 0
        if not verbatim and data[:1].isspace():
            self._gap = self._gap or " "
        if text := data if verbatim else " ".join(data.split()):
            self._write(self._gap + self._prefix + self._openers + text)
            self._prefix = self._openers = ""
            self._gap = " " if not verbatim and data[-1].isspace() else ""

    def _write(self, text: str) -> None:
        self.whole.append(text)
        if self._open["main"]:
            self.main.append(text)

    def _separate(self, tag: str) -> None:
        if self._hidden:
            return
        if tag in _PARAGRAPHS:
            self._gap = "\n\n"
        elif tag in _LINES and self._gap != "\n\n":
            self._gap = "\n"

    def _start_line(self, tag: str) -> None:
        counts = self._list_counts
        if tag == "li":
            marker = "- "
            if counts and (count := counts[-1]) is not None:
                counts[-1], marker = count + 1, f"{count + 1}. "
            self._prefix = "  " * min(len(counts) - 1, 6) + marker
        elif tag in _HEADINGS and self._markdown:
            self._prefix = _HEADINGS[tag]
        elif tag == "tr":
            self._prefix = ""
        elif tag in ("td", "th"):
            # Every cell leaves its bar, so that an empty one does not shift the columns.
            self._write(f"{self._gap or ' '}|")
            self._gap = " "

    def _markup(self, tag: str, attributes: dict[str, str | None]) -> tuple[str, str]:
        if self._open["pre"]:
            return "", ""
        if tag == "a" and (target := self._link(attributes.get("href"))):
            return "[", f"]({target})"
        return {"pre": ("```\n", "\n```"), "code": ("`", "`")}.get(tag, ("", ""))

    def _link(self, href: str | None) -> str | None:
        if not href or href.startswith("#"):
            return None
        try:
            target = urljoin(self._url, href.strip())
        except ValueError:
            return None
        if len(target) > _MAX_LINK_CHARACTERS or not target.startswith(("http://", "https://", "mailto:")):
            return None
        return target.replace(" ", "%20").replace("(", "%28").replace(")", "%29")
