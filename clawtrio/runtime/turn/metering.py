"""Stands between a turn and its model and tools: keeps it within budget, and records each call."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from clawtrio.agent.tokens import text_tokens
from clawtrio.budget import rules as budget
from clawtrio.budget.estimates import with_estimates
from clawtrio.clock import now_ms
from clawtrio.conversation import (
    AssistantMessage,
    ModelInfo,
    ModelRequest,
    Prices,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from clawtrio.journal import trace
from clawtrio.journal.database import Journal, StorageError
from clawtrio.journal.records import Work
from clawtrio.people.seats import has_role
from clawtrio.person import Role, Seat
from clawtrio.ports import Model, TextSink
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.turn.ledger import Ledger
from clawtrio.runtime.turn.session import Session
from clawtrio.tools.toolbox import Toolbox


def author_of(answer: AssistantMessage | None, asked: ModelInfo) -> ModelInfo:
    return replace(asked, provider=answer.provider, id=answer.model) if answer else asked


class Meter:
    """Applies the spending caps to one turn, and records its usage and its trace."""

    def __init__(self, session: Session, works: Sequence[Work], queue: WorkQueue, journal: Journal) -> None:
        self._session = session
        self._works = works
        self._ids = [work.id for work in works]
        self._queue = queue
        self._journal = journal
        self.ledger = Ledger(session.snapshot, works[0], queue)
        self._cheaper: Model | None = None
        # Whether every call so far had a price.
        self.is_cost_known = True

    async def within_budget(self, model: Model) -> Model:
        """`model`, or the cheaper one once a cap is reached. Raises BudgetSpent where there is none."""
        if self._cheaper or not self.ledger.caps:
            return self._cheaper or model
        snapshot, agent = self._session.snapshot, self._session.agent
        if not (spent := await self.ledger.spent()):
            # A session, a job or models.json can name a model that the config's check never saw.
            await budget.require_prices(
                snapshot.config, agent, snapshot.models, self._session.chosen_model, self.ledger.caps
            )
            return model
        refusal, cheaper = budget.BudgetSpent(spent), budget.fallback_model(snapshot.config, agent)
        detail = f"spent, so {cheaper} takes over" if cheaper else "spent, so no model is called"
        await self.trace("budget", detail, refusal.setting)
        if not cheaper:
            raise refusal
        self._cheaper = await snapshot.models.for_agent(agent.id, cheaper, alone=True)
        return self._cheaper

    async def start_tool(self, name: str, role: Role) -> bool:
        """Trace a tool call. False if whoever asked no longer has the `role` that the turn began with.

        This commit syncs the turn's claim and the call, so that no power cut can have the tool run twice.
        """

        def start(tx: Transaction) -> bool:
            household = tx.snapshot.roster.refresh()
            tx.step(self._ids, "tool", name)
            return all(has_role(household, work, role) for work in self._works)

        try:
            return await self._queue.transact(start)
        except StorageError:
            # A full disk loses only the trace. If the sync fails too, the tool does not run.
            await self._journal.sync()
            return all(has_role(self._session.snapshot.household, work, role) for work in self._works)

    async def trace(self, step: str, detail: str, setting: str | None = None) -> None:
        with suppress(StorageError):
            await self._queue.transact(Transaction.step, self._ids, step, detail, setting, sync=False)

    async def record(self, model: str, used: Usage, price: Prices | None, remark: str) -> None:
        detail = f"{model}, {used.prompt_tokens:,} tokens in, {used.output:,} out, {remark}"
        # A provider may report what it charged for a model whose price is not listed.
        is_priced = price is not None or used.cost.total > 0
        self.is_cost_known &= is_priced
        if self.ledger.caps:
            await self._queue.transact(self._store_and_warn, model, used, is_priced, detail, sync=False)
        else:
            # No cap depends on this record, so the turn does not wait for it.
            self._journal.post(partial(self._store, date.today(), now_ms(), model, used, is_priced, detail))

    def _store(
        self, day: date, at: int, model: str, used: Usage, is_priced: bool, detail: str, db: Connection
    ) -> None:
        self.ledger.store(db, day, model, used, is_priced)
        trace.add(db, at, self._ids, "model", detail)

    def _store_and_warn(self, tx: Transaction, model: str, used: Usage, is_priced: bool, detail: str) -> None:
        self.ledger.store_and_warn(tx, model, used, is_priced)
        tx.step(self._ids, "model", detail)


class MeteredModel:
    """A `ports.Model` that checks the budget before each call, and records what the call used."""

    def __init__(self, meter: Meter, model: Model, seat: Seat, tools: Toolbox | None = None) -> None:
        self._meter = meter
        self._model = model
        self._picture_folders = seat.picture_folders
        self._tools = tools
        # The model whose tool calls run next. After a failover, that is not the one that was asked.
        self.answered_by = model.info
        # Whether the model that answered last can see. A fallback may not, although the one asked does.
        self.sees_images = model.info.sees_images

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    @property
    def servers(self) -> int:
        return self._model.servers

    @property
    def is_cost_known(self) -> bool:
        return self._meter.is_cost_known

    async def complete(self, request: ModelRequest, sink: TextSink) -> AssistantMessage:
        self._model = await self._meter.within_budget(self._model)
        await trio.lowlevel.checkpoint_if_cancelled()
        if request.tools and (tools := self._tools):
            # Each model that is tried is offered what policy allows that one.
            request = replace(request, allowed_tools=lambda model: tools.for_model(model).specs)
        started, attempts = trio.current_time(), list[tuple[ModelInfo, str]]()
        try:
            answer = await self._model.complete(
                replace(request, on_billed=attempts.append, picture_folders=self._picture_folders), sink
            )
        except BaseException:
            with suppress(StorageError):
                await self._record_unfinished(request, attempts)
            raise
        self.answered_by = author_of(answer, self.info)
        if request.for_small_model and not (attempts or answer.usage.prompt_tokens):
            # The small-model profile has answered by its rules alone, so there is no call to count.
            return answer
        model, output = attempts.pop() if attempts else (self.info, "")
        self.sees_images = model.sees_images
        await self._record_unfinished(request, attempts)
        used = with_estimates(answer.usage, request, model, text_tokens(output))
        remark = f"{trio.current_time() - started:.1f} s" + ("" if used == answer.usage else ", estimated")
        await self._meter.record(f"{answer.provider}/{answer.model}", used, model.price, remark)
        return answer

    async def _record_unfinished(self, request: ModelRequest, attempts: list[tuple[ModelInfo, str]]) -> None:
        """The provider bills these, and /stop must be no way around a cap."""
        with trio.CancelScope(shield=True):
            for model, output in attempts:
                used = with_estimates(Usage(), request, model, text_tokens(output))
                await self._meter.record(model.ref, used, model.price, "cut short, estimated")


class TracedTools:
    """A `ports.Toolbox` that traces each call as it starts, so a hanging one shows in `clawtrio why`."""

    def __init__(self, meter: Meter, model: MeteredModel, tools: Toolbox) -> None:
        self._meter = meter
        self._model = model
        self._tools = tools

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return self._tools.specs

    def unwrapped(self, call: ToolCall) -> ToolCall:
        return self._tools.for_model(self._model.answered_by).unwrapped(call)

    async def call(self, call: ToolCall) -> ToolResult:
        name = self.unwrapped(call).name
        if not await self._meter.start_tool(name, self._tools.role):
            text = "Whoever asked has lost their rights during this turn, so no tool runs."
            return ToolResult((Text(text),), is_error=True)
        await trio.lowlevel.checkpoint_if_cancelled()
        tools = self._tools.for_model(self._model.answered_by)
        result = await tools.call(call)
        if result.is_error:
            await self._meter.trace("tool", f"{name} {'failed' if tools.offers(name) else 'is not offered'}")
        return result
