"""What a server's error means, and how to tell a person without showing a secret."""

import re
from collections.abc import Iterable
from typing import Any

from clawtrio import jsonio
from clawtrio.ports import ModelFault

MAX_DETAIL = 300


class Failure(Exception):
    """One attempt failed. `detail` may quote the server, so `redact` it before anyone sees it."""

    def __init__(
        self, fault: ModelFault, detail: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(fault)
        self.fault = fault
        self.detail = detail
        self.status = status
        self.retry_after = retry_after


class Declined(Failure):
    """The model would not answer. That is its answer, so no other model is asked."""

    def __init__(self) -> None:
        super().__init__("request", "the model or its content filter declined to answer")


# Error names that decide the fault whatever the status: OpenAI reports an empty account as 429.
_FAULT_OF_NAME: dict[str, ModelFault] = {
    "billing_error": "billing",
    "insufficient_quota": "billing",
    "enforced_spend_limit_reached": "billing",
    "context_length_exceeded": "overflow",
    "exceed_context_size_error": "overflow",
    "request_too_large": "overflow",
    "invalid_api_key": "auth",
}
# An error in mid-stream has a name but no status.
_STATUS_OF_NAME = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
_FAULT_OF_STATUS: dict[int, ModelFault] = {
    401: "auth",
    402: "billing",
    403: "auth",
    408: "server",
    409: "server",
    413: "overflow",
    429: "rate_limit",
}
# Some servers give these a plain 400, so only the wording tells them from a faulty request.
_FAULT_OF_WORDING: dict[ModelFault, str] = {
    "overflow": r"(prompt|input) is too long|maximum (context|prompt) length|input token count"
    r"|(exceed|greater than)[^.]{0,40}context (window|size|length|limit)|context (window|length) exceed"
    r"|reduce the length of the messages",
    "billing": r"credit balance is too low|reached your specified.{0,40}usage limits",
    "auth": r"api key not valid|pass a valid api key|api key expired|incorrect api key",
}


def from_response(status: int, body: bytes, retry_after: float | None) -> Failure:
    try:
        document = jsonio.loads(body)
    except ValueError:
        text = body.decode(errors="replace")
        document = "" if text.lstrip().startswith("<") else text
    if isinstance(document, list) and document:  # Google
        document = document[0]
    if isinstance(document, dict):
        document = document.get("error") or document
    failure = from_error(document, status)
    failure.retry_after = retry_after
    return failure


def from_error(error: Any, status: int | None = None) -> Failure:
    """Classify an API's `error` value, from a response's body or from within a stream."""
    fields = error if isinstance(error, dict) else {"message": error}
    detail = str(fields.get("message") or fields.get("detail") or "")
    code = fields.get("code")
    names = [str(code), str(fields.get("type"))]
    if isinstance(details := fields.get("details"), dict):
        names.append(str(details.get("error_code")))
    if status is None:
        named = (_STATUS_OF_NAME[name] for name in names if name in _STATUS_OF_NAME)
        status = code if isinstance(code, int) and 400 <= code < 600 else next(named, None)
    return Failure(_fault(status or 500, names, detail), detail, status)


def _fault(status: int, names: list[str], detail: str) -> ModelFault:
    for name in names:
        if name in _FAULT_OF_NAME:
            return _FAULT_OF_NAME[name]
    if status in _FAULT_OF_STATUS:
        return _FAULT_OF_STATUS[status]
    if status >= 500:
        return "server"
    worded = (fault for fault, words in _FAULT_OF_WORDING.items() if re.search(words, detail, re.IGNORECASE))
    return next(worded, "request")


def redact(text: str, secrets: Iterable[str]) -> str:
    """One short line without the secrets, nor anything shaped like a key: servers echo them half masked."""
    for secret in sorted(secrets, key=len, reverse=True):
        if secret:
            # A placeholder such as "x" would otherwise be cut out of ordinary words.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[redacted]", text)
    words = text[: MAX_DETAIL * 4].split()
    line = " ".join(
        "[redacted]" if re.search(r"\bsk-|\bAIza|\w\*{3}|\*{3}\w", word) else word for word in words
    )
    return line if len(line) <= MAX_DETAIL else line[:MAX_DETAIL] + "…"


_MESSAGES: dict[ModelFault, tuple[str, str]] = {
    "auth": ("did not accept the key", "Check {key}."),
    "billing": (
        "says that the account is out of credit",
        "Top up the account behind {key}, or raise its limit.",
    ),
    "rate_limit": ("is limiting requests", "Try again {when}."),
    "server": ("failed to answer", "Try again {when}."),
    "unreachable": ("could not be reached", "Check the network, the server and its baseUrl."),
    "timeout": ("took too long", "Try again, or choose a faster model."),
    "overflow": ("cannot hold this much conversation", "Send /new to start a new session."),
    "request": ("refused the request", ""),
}


def explain(failure: Failure, model_ref: str, key_source: str, secrets: Iterable[str]) -> str:
    if failure.fault == "unconfigured":  # The detail is our own message, and names the fix.
        return failure.detail
    what, hint = _MESSAGES[failure.fault]
    if failure.status == 404:
        hint = "Check the model's name, that it has not been retired, and the provider's baseUrl."
    evidence = [
        f"HTTP {failure.status}" if failure.status else "",
        redact(failure.detail, secrets).rstrip("."),
    ]
    why = ": ".join(filter(None, evidence))
    when = f"in {failure.retry_after:.0f} s" if (failure.retry_after or 0) >= 1 else "in a while"
    return f"{model_ref} {what}{f' ({why})' if why else ''}. {hint.format(key=key_source, when=when)}".strip()
