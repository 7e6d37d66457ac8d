"""What a model passes to `web_fetch`. Every turn lists the tool, and few call it."""

from typing import Literal

from clawtrio.tools.tool import Arguments


class FetchArguments(Arguments, frozen=True):
    url: str
    extract_mode: Literal["markdown", "text"] = "markdown"
    max_chars: int | None = None
    page: int = 1
    offset: int = 1
