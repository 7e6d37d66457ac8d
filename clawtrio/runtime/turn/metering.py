"""Stands between a turn and its model and tools: keeps it within budget, and records each call."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from clawtrio.agent.tokens import history_tokens, text_tokens, tool_tokens
from clawtrio.budget.caps import budget_statuses, caps_of
from clawtrio.clock import now_ms
from clawtrio.conversation import (
    AssistantMessage,
    Cost,
    ModelInfo,
    ModelRequest,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from clawtrio.journal import trace, usage
from clawtrio.journal.database import StorageError
from clawtrio.journal.records import Work
from clawtrio.ports import Model, TextSink
from clawtrio.runtime import budget
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.tools.toolbox import Toolbox

log = logging.getLogger(__name__)


def payer(work: Work) -> str:
    """The person whose message caused this work, also by way of other sessions; else empty."""
    said = work.message
    return f"{said.address.channel}:{said.sender.id}" if said else work.rights.payer


def author_of(answer: AssistantMessage | None, asked: ModelInfo) -> ModelInfo:
    return replace(asked, provider=answer.provider, id=answer.model) if answer else asked


class MeteredModel:
    def __init__(
        self, hub: Hub, snapshot: Snapshot, works: Sequence[Work], model: Model, chosen: str | None
    ) -> None:
        self._hub = hub
        self._snapshot = snapshot
        self._work = works[0]
        self._ids = [work.id for work in works]
        self._model = model
        self._chosen = chosen
        self._caps = caps_of(snapshot.config, snapshot.agent(self._work.agent_id))
        self._is_fallback = False
        self._tools: Toolbox | None = None
        # Whose tool calls run next: after a failover, not the model that was asked.
        self.answered_by = model.info

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    def equip(self, tools: Toolbox) -> "TracedTools":
        """From now on, each model that is tried is offered, and may call, what policy allows that one."""
        self._tools = tools
        return TracedTools(self._hub, self._ids, tools, self)

    async def check_budget(self) -> None:
        """Change to the cheaper model if a cap is reached, or raise BudgetSpent where there is none."""
        if not self._caps or self._is_fallback:
            return
        snapshot, agent_id = self._snapshot, self._work.agent_id
        found = await self._hub.journal.run(
            budget_statuses, date.today(), agent_id, payer(self._work), self._caps
        )
        if not (spent := [status for status in found if status.exhausted]):
            # A session, a job or models.json can name a model that the config's check never saw.
            await budget.require_prices(snapshot, agent_id, self._chosen)
            return
        refusal, cheaper = budget.BudgetSpent(spent), budget.fallback_model(snapshot, agent_id)
        detail = f"spent, so {cheaper} takes over" if cheaper else "spent, so no model is called"
        await _note(self._hub, self._ids, "budget", detail, refusal.setting)
        if not cheaper:
            raise refusal
        self._model = await snapshot.models.for_agent(agent_id, cheaper, alone=True)
        self._is_fallback = True

    async def complete(self, request: ModelRequest, sink: TextSink) -> AssistantMessage:
        await self.check_budget()
        await trio.lowlevel.checkpoint_if_cancelled()
        if (tools := self._tools) and request.tools:
            request = replace(request, allowed_tools=lambda model: tools.for_model(model).specs)
        started = trio.current_time()
        try:
            answer = await self._model.complete(request, sink)
        except BaseException as error:
            # A provider bills a call that was cut short, and /stop must be no way around a cap.
            if not isinstance(error, Exception):
                with suppress(StorageError):
                    used = _estimate(request, self.info)
                    await self._hub.run(self._record_and_warn, self.info.ref, used, "cut short, estimated")
            raise
        self.answered_by = author_of(answer, self.info)
        took = f"{trio.current_time() - started:.1f} s"
        call = (f"{answer.provider}/{answer.model}", answer.usage, took)
        if self._caps:
            await self._hub.run(self._record_and_warn, *call)
        else:
            # No cap rests on it, so the turn need not wait for it.
            self._hub.journal.post(self._record, date.today(), now_ms(), *call)
        return answer

    def _record(self, db: Connection, day: date, at: int, model: str, used: Usage, remark: str) -> None:
        work = self._work
        usage.record(db, day.isoformat(), work.agent_id, payer(work), work.origin, model, used)
        detail = f"{model}, {used.prompt_tokens:,} tokens in, {used.output:,} out, {remark}"
        trace.add(db, at, self._ids, "model", detail)

    def _record_and_warn(self, tx: Transaction, model: str, used: Usage, remark: str) -> None:
        work, today = self._work, date.today()
        whose = (work.agent_id, payer(work))
        before = budget_statuses(tx.db, today, *whose, self._caps)
        self._record(tx.db, today, tx.now, model, used, remark)
        for change in zip(before, budget_statuses(tx.db, today, *whose, self._caps), strict=True):
            if text := budget.warning(self._snapshot, *change):
                log.warning("%s", text)
                tx.say(budget.warned_chat(self._snapshot, work), text)


class TracedTools:
    """Notes each call as it starts, so that a tool that hangs shows in `clawtrio why`."""

    def __init__(self, hub: Hub, ids: Sequence[str], tools: Toolbox, model: MeteredModel) -> None:
        self._hub = hub
        self._ids = ids
        self._tools = tools
        self._model = model

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return self._tools.specs

    async def call(self, call: ToolCall) -> ToolResult:
        await _note(self._hub, self._ids, "tool", call.name)
        await trio.lowlevel.checkpoint_if_cancelled()
        tools = self._tools.for_model(self._model.answered_by)
        result = await tools.call(call)
        if result.is_error:
            offered = any(spec.name == call.name for spec in tools.specs)
            await _note(
                self._hub, self._ids, "tool", f"{call.name} {'failed' if offered else 'is not offered'}"
            )
        return result


async def _note(hub: Hub, ids: Sequence[str], step: str, detail: str, setting: str | None = None) -> None:
    with suppress(StorageError):
        await hub.journal.run(trace.add, now_ms(), ids, step, detail, setting)


def _estimate(request: ModelRequest, model: ModelInfo) -> Usage:
    tokens = text_tokens(request.system) + tool_tokens(request.tools) + history_tokens(request.messages)
    usd = tokens * model.price.input / 1e6 if model.price else 0
    return Usage(input=tokens, total_tokens=tokens, cost=Cost(input=usd, total=usd))
