"""Markdown as Telegram's HTML, or as plain text, within the length that Telegram takes."""

import re

from clawtrio.channels.chunking import utf16_length
from clawtrio.channels.markdown import PLAIN, Dialect, Tables, render

# Counted after the markup is parsed.
MAX_LENGTH = 4096
# The module `html` would do this, but loads a third of a megabyte of entities.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _code_block(code: str, language: str) -> str:
    return f'<pre><code class="language-{language}">{code}</code></pre>' if language else f"<pre>{code}</pre>"


_HTML = Dialect(
    escape=lambda text: text.translate(_ESCAPES),
    bold="<b>{}</b>".format,
    italic="<i>{}</i>".format,
    strike="<s>{}</s>".format,
    code="<code>{}</code>".format,
    code_block=_code_block,
    link='<a href="{1}">{0}</a>'.format,
    quote="<blockquote>{}</blockquote>".format,
)


def as_html(markdown: str, tables: Tables) -> str:
    """Where layout would push the text past the limit, tables stay as written, or else all of it does."""
    attempts: tuple[Tables, ...] = (tables, "off")
    for attempt in attempts:
        markup = render(markdown, _HTML, attempt)
        if utf16_length(markup) <= MAX_LENGTH or utf16_length(_as_counted(markup)) <= MAX_LENGTH:
            return markup
    return _HTML.escape(markdown)


def _as_counted(markup: str) -> str:
    return re.sub("&(?:amp|lt|gt);", "&", re.sub("<[^>]*>", "", markup))


def as_plain_text(markdown: str, tables: Tables) -> str:
    text = render(markdown, PLAIN, tables)
    return text if utf16_length(text) <= MAX_LENGTH else markdown
