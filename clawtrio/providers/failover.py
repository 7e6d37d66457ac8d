"""A `ports.Model` over several keys and models.

A round tries each candidate once, without waiting: a model's other keys, then the next model, and last
the keys that are cooling down. Those whose fault is transient are tried again in later rounds.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.conversation import AssistantMessage, ModelInfo, ModelRequest
from clawtrio.net.backoff import backoff
from clawtrio.net.http import HttpClient
from clawtrio.ports import FAULTS_OF_A_REQUEST, ModelDeclined, ModelError, TextSink
from clawtrio.providers import faults
from clawtrio.providers.attempt import attempt
from clawtrio.providers.cooldowns import KeyHealth
from clawtrio.providers.endpoint import Endpoint, Key
from clawtrio.providers.faults import Declined, Failure
from clawtrio.providers.small_models import answer_in_profile

log = logging.getLogger(__name__)

MAX_ROUNDS = 5
FIRST_DELAY_SECONDS = 0.5
# No retry starts later than this after the first round has failed.
RETRY_WINDOW_SECONDS = 60

_TRANSIENT_FAULTS = ("rate_limit", "server", "unreachable")
# After one of these, the model's other keys are not tried.
_FAULTS_OF_A_MODEL = ("server", "unreachable", "timeout", "request")


class Candidate(msgspec.Struct, frozen=True, eq=False):
    """One model with one key."""

    endpoint: Endpoint
    key: Key
    # Called in place of a request to the endpoint's URL. Raises Failure.
    call: Callable[[ModelRequest, TextSink], Awaitable[AssistantMessage]] | None = None


class FailoverModel:
    """Answers a request with the first of its candidates that succeeds."""

    def __init__(
        self, http: HttpClient, candidates: Sequence[Candidate], health: KeyHealth, rounds: int = MAX_ROUNDS
    ) -> None:
        self._rounds = rounds
        self._http = http
        self._candidates = candidates
        self._health = health
        self.endpoint = candidates[0].endpoint
        self.info = self.endpoint.info
        self.servers = hash(frozenset((each.endpoint.base_url, self._account(each)) for each in candidates))

    def _account(self, candidate: Candidate) -> str:
        """A sign-in's key holds no secret to tell it from another agent's."""
        return candidate.key.secret or self._health.scope_of(candidate.key, candidate.endpoint.info.provider)

    @property
    def infos(self) -> list[ModelInfo]:
        return list(dict.fromkeys(candidate.endpoint.info for candidate in self._candidates))

    @property
    def key_scopes(self) -> set[str]:
        return {self._health.scope_of(each.key, each.endpoint.info.provider) for each in self._candidates}

    async def complete(self, request: ModelRequest, sink: TextSink) -> AssistantMessage:
        ordered = sorted(self._candidates, key=lambda candidate: self._health.is_cooling(candidate.key))
        not_before = dict.fromkeys(ordered, trio.current_time())
        failures: dict[str, tuple[Candidate, Failure]] = {}
        deadline, rounds = None, 1 if request.is_probe else self._rounds
        for round_number in range(1, rounds + 1):
            for candidate in ordered:
                if candidate not in not_before or not_before[candidate] > trio.current_time():
                    continue
                if deadline is not None and trio.current_time() > deadline:
                    break
                try:
                    message = await self._attempt(candidate, request, sink)
                except Failure as failure:
                    failures[candidate.endpoint.info.ref] = candidate, failure
                    await self._record_failure(candidate, failure)
                    _reschedule(not_before, candidate, failure, round_number)
                else:
                    await self._health.succeeded(candidate.key, candidate.endpoint.info.provider)
                    return message
            deadline = deadline or trio.current_time() + RETRY_WINDOW_SECONDS
            if round_number == rounds or not not_before or min(not_before.values()) > deadline:
                break
            await trio.sleep_until(min(not_before.values()))
        refs = dict.fromkeys(candidate.endpoint.info.ref for candidate in self._candidates)
        raise self._error([failures[ref] for ref in refs if ref in failures])

    async def _attempt(self, candidate: Candidate, request: ModelRequest, sink: TextSink) -> AssistantMessage:
        if request.for_small_model and (candidate.endpoint.info.is_small or self.info.is_small):
            return await answer_in_profile(
                candidate.endpoint.info, partial(self._attempt, candidate), request
            )
        specs = request.allowed_tools(candidate.endpoint.info) if request.allowed_tools else request.tools
        if specs is not request.tools:
            allowed = {spec.name for spec in specs}
            request = replace(request, tools=tuple(spec for spec in request.tools if spec.name in allowed))
        if candidate.call:
            return await candidate.call(request, sink)
        return await attempt(self._http, candidate.endpoint, candidate.key, request, sink)

    async def _record_failure(self, candidate: Candidate, failure: Failure) -> None:
        error = self._error([(candidate, failure)])
        # The caller fixes an overflow by compacting, which another model's success would only put off.
        if failure.fault == "overflow" or isinstance(failure, Declined):
            raise error from None
        if self._rounds > 1:  # A trial has one round, and its caller shows the error.
            log.warning("%s", error)
        self._health.alert_if_refused(candidate.key, candidate.endpoint.info.provider, error)
        if len(self._candidates) > 1:
            await self._health.failed(candidate.key, candidate.endpoint.info.provider, failure.fault)

    def _error(self, failures: list[tuple[Candidate, Failure]]) -> ModelError:
        secrets = {candidate.key.secret for candidate in self._candidates}
        for candidate in self._candidates:
            secrets.update(
                value.strip().removeprefix("Bearer ") for value in candidate.endpoint.headers.values()
            )
        lines = [
            faults.explain(failure, c.endpoint.info.ref, c.key.source, secrets) for c, failure in failures
        ]
        summary = [
            faults.explain(failure, c.endpoint.info.ref, c.key.source, secrets, quotes_request=False)
            for c, failure in failures
        ]
        # If any candidate may work later, so may the request.
        first = next((each for _, each in failures if each.fault not in FAULTS_OF_A_REQUEST), failures[0][1])
        return (ModelDeclined if isinstance(first, Declined) else ModelError)(
            first.fault, "\n".join(lines), first.retry_after, "\n".join(summary)
        )


def _reschedule(
    not_before: dict[Candidate, float], failed: Candidate, failure: Failure, round_number: int
) -> None:
    affected = [failed]
    # A model that is forbidden to one key may be open to another.
    if failure.fault in _FAULTS_OF_A_MODEL and failure.status != 403:
        affected = [candidate for candidate in not_before if candidate.endpoint is failed.endpoint]
    delay = max(failure.retry_after or 0, backoff(round_number, FIRST_DELAY_SECONDS, RETRY_WINDOW_SECONDS))
    for candidate in affected:
        if failure.fault in _TRANSIENT_FAULTS:
            not_before[candidate] = max(not_before[candidate], trio.current_time() + delay)
        else:
            del not_before[candidate]
