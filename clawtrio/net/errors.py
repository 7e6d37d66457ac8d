"""How an HTTP exchange fails. An error status is a response, not a failure."""

from typing import Literal

HttpFault = Literal["request", "forbidden", "unreachable", "tls", "timeout", "dropped", "too_large"]


class HttpError(Exception):
    """A failed exchange. Its message names the host, but no path, query or header: they may hold secrets.

    Trying again cannot fix "request" (a malformed URL or header), "forbidden" or "too_large".
    """

    def __init__(self, fault: HttpFault, message: str) -> None:
        super().__init__(message)
        self.fault = fault
