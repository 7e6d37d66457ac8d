"""The tokens with which a model steers its reply: silence, quoting and attachments."""

import re

import msgspec

SILENT = "NO_REPLY"
HEARTBEAT_OK = "HEARTBEAT_OK"

_MARKUP = r"(?:[*_`~]|</?[a-z]{1,6}>){0,6}"
_TAG = re.compile(r"\[\[ {0,3}reply_to(?:_current| {0,3}: {0,3}([^\]\n]{1,200}?)) {0,3}\]\] ?", re.IGNORECASE)
_CODE_SPAN = re.compile(r"(`[^`\n]+`)")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)", re.DOTALL)
# A line that only begins with the word, such as "MEDIA: the press", names no file.
_MEDIA_SOURCE = re.compile(r"https?://\S+|(?:file://|~?/|\.\.?/).+|.*[^\s.]\.[A-Za-z0-9]{1,5}")
_OPEN_TAG = re.compile(r"\[(?:\[ {0,3}([^\]\n]{0,220})\]?)?\Z")
_EDGE_CHARS = 200


class Reply(msgspec.Struct, frozen=True):
    """A model's reply, with its tokens taken out of the text and turned into fields."""

    # Empty when silent. Attachments are sent even then.
    text: str
    silent: bool = False
    reply_to_current: bool = False
    reply_to: str | None = None
    media: tuple[str, ...] = ()
    heartbeat_ok: bool = False


def parse_reply(text: str) -> Reply:
    """Take the tokens out of a finished reply. Inside a code block they are ordinary text."""
    kept: list[str] = []
    media: list[str] = []
    targets: list[str] = []
    lines = _lines(text)
    for line, in_code in lines:
        if not in_code:
            if "[[" in line:
                pieces = _CODE_SPAN.split(line)
                targets += [target for piece in pieces[::2] for target in _TAG.findall(piece)]
                pieces[::2] = [_TAG.sub("", piece) for piece in pieces[::2]]
                line = "".join(pieces)
            if source := _media_source(line):
                media.append(source)
                continue
        kept.append(line)
    text = "".join(kept).strip()
    ends_in_code = next((in_code for line, in_code in reversed(lines) if line.strip()), False)
    text, heartbeat_ok = _without_token(text, HEARTBEAT_OK, ends_in_code)
    text, silent = _without_token(text, SILENT, ends_in_code)
    return Reply(
        text="" if silent else text,
        silent=silent,
        reply_to_current="" in targets,
        reply_to=next((target.strip() for target in reversed(targets) if target), None),
        media=tuple(dict.fromkeys(media)),
        heartbeat_ok=heartbeat_ok,
    )


def preview_text(partial: str) -> str:
    """What to show of a reply that is still streaming: no token, and nothing that may become one."""
    lines = _lines(partial)
    if lines and not lines[-1][1]:
        last = lines[-1][0]
        partial = partial[: len(partial) - len(last)] + _stable_part(last)
    return parse_reply(partial).text


def _stable_part(line: str) -> str:
    """The unfinished last line of a stream, without an ending that may still become a token."""
    if line.endswith("\n"):
        return line
    if opened := _OPEN_TAG.search(line, max(0, len(line) - 230)):
        name = (opened[1] or "").lower()
        if name.startswith("reply_to") or "reply_to".startswith(name):
            line = line[: opened.start()]
    start = _TAG.sub("", line).lstrip()
    if "MEDIA:".startswith(start[:6]):
        return ""
    word = re.search(rf"(?<!\w){_MARKUP}([A-Z][A-Z_]{{0,11}})\Z", line[-_EDGE_CHARS:])
    if word and any(token != word[1] and token.startswith(word[1]) for token in (SILENT, HEARTBEAT_OK)):
        return line[: -len(word[0])]
    return line


def _lines(text: str) -> list[tuple[str, bool]]:
    """Each line, and whether it belongs to a fenced code block."""
    lines = []
    fence = ""
    for line in text.splitlines(keepends=True):
        in_code = bool(fence)
        if marker := _FENCE.match(line):
            if not fence and "`" not in marker[2]:
                fence, in_code = marker[1], True
            elif fence and marker[1].startswith(fence) and not marker[2].strip():
                fence = ""
        lines.append((line, in_code))
    return lines


def _media_source(line: str) -> str | None:
    line = line.strip()
    if not line.startswith("MEDIA:"):
        return None
    source = line.removeprefix("MEDIA:").strip().strip("`\"'<>")
    return source if len(source) <= 4096 and _MEDIA_SOURCE.fullmatch(source) else None


def _without_token(text: str, token: str, ends_in_code: bool) -> tuple[str, bool]:
    if token not in text:
        return text, False
    marked = rf"{_MARKUP}{token}{_MARKUP}(?!\w)[.!]{{0,3}}"
    if first := re.match(marked, text):
        text = text[first.end() :].lstrip()
    last = None if ends_in_code else re.search(rf"(?<!\w){marked}\Z", text[-_EDGE_CHARS:])
    if last:
        text = text[: -len(last[0])].rstrip()
    return text, bool(first or last)
