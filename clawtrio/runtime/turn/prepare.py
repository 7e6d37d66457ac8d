"""Chooses what a turn runs with: its model, the tools that policy allows, and the system prompt."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

import msgspec

from clawtrio.agent.prompt import PromptFacts, system_prompt
from clawtrio.agent.remembered import remembered
from clawtrio.agent.workspace import WorkspaceFile, WorkspaceFiles
from clawtrio.batching import shared_read
from clawtrio.conversation import Message
from clawtrio.journal.database import Journal
from clawtrio.journal.records import Work
from clawtrio.people.seats import seat_of
from clawtrio.providers import Models
from clawtrio.runtime.queue.outages import Outages
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.turn.metering import Meter, MeteredModel, TracedTools
from clawtrio.runtime.turn.session import Session
from clawtrio.runtime.turn.tool_context import ToolContexts, caller_of
from clawtrio.runtime.turn.tool_services import ToolServices
from clawtrio.tools.facts.tools import added_in
from clawtrio.tools.skills.for_turns import Skills
from clawtrio.tools.tool import Context, Tool
from clawtrio.tools.toolbox import Toolbox, policy_of

# Gives every tool that exists for a turn, before policy.
ToolCatalog = Callable[[Context], Awaitable[Sequence[Tool[Any]]]]


class Prepared(msgspec.Struct, frozen=True):
    """What the agent loop is given. Both the model and the tools record their calls."""

    model: MeteredModel
    tools: TracedTools
    tool_context: Context
    system: str
    # Makes a toolbox of other tools, under the same policy, approvals and trace.
    toolbox_of: Callable[[Sequence[Tool[Any]]], TracedTools]
    # The workspace files that the prompt may show.
    files: tuple[WorkspaceFile, ...]


class Preparer:
    """Prepares a turn, or a command such as `/compact` that needs the same prompt."""

    def __init__(
        self,
        catalog: ToolCatalog,
        contexts: ToolContexts,
        services: ToolServices,
        queue: WorkQueue,
        journal: Journal,
        outages: Outages,
    ) -> None:
        self._outages = outages
        self._queue = queue
        self._journal = journal
        self._catalog = catalog
        self._contexts = contexts
        self._skills = services.skills
        self._approvals = services.approvals

    async def prepare(
        self,
        session: Session,
        works: Sequence[Work],
        history: Sequence[Message],
        show_output: Callable[[str], None] | None = None,
        *,
        check_budget: bool = True,
    ) -> Prepared:
        """Raises UserError or ModelError, with a message for the chat."""
        snapshot, agent_id = session.snapshot, session.agent.id
        seat = seat_of(snapshot.household, works)
        workspace = snapshot.workspace_files(agent_id, seat)
        await snapshot.seed_workspace(agent_id)
        files, unedited = await shared_read(_look_at_disk, agent_id, snapshot.models, workspace, self._skills)
        model = await session.model(unedited=unedited)
        meter = Meter(session, works, self._queue, self._journal)
        if check_budget:
            # The budget comes before the prompt, since a cheaper model may have another window and tools.
            model = await meter.within_budget(model)
        caller = caller_of(session, works, seat, model.info)
        context = self._contexts.make(snapshot.config, caller, session.entry.exec_settings, show_output)
        context = msgspec.structs.replace(context, spending=meter.ledger)
        if snapshot.config.agents.defaults.image_model.primary:
            from clawtrio.runtime.turn.image_model import ImageModel

            sight = ImageModel(session, works[0], seat, meter, self._outages)
            context = msgspec.structs.replace(context, sight=sight)
        tools = Toolbox(
            context, () if model.info.chat_only else await self._catalog(context), self._approvals
        )
        system = await self._system_prompt(session, works[0], context, tools, files, history, unedited)
        metered = MeteredModel(meter, model, seat, tools)

        def toolbox_of(others: Sequence[Tool[Any]]) -> TracedTools:
            return TracedTools(meter, metered, Toolbox(context, others, self._approvals))

        return Prepared(metered, TracedTools(meter, metered, tools), context, system, toolbox_of, files)

    async def _system_prompt(
        self,
        session: Session,
        work: Work,
        context: Context,
        tools: Toolbox,
        files: tuple[WorkspaceFile, ...],
        history: Sequence[Message],
        unedited: bool,
    ) -> str:
        agent, seat = session.agent, context.caller.seat
        names = tuple(spec.name for spec in tools.specs)
        is_subagent = session.key.kind == "subagent"
        has_skills = "read" in names and not is_subagent
        model = context.caller.model
        has_memory = may_read_notes(context, names)
        window = min(model.context_window, session.context_settings.max_tokens or model.context_window)
        return system_prompt(
            PromptFacts(
                agent_name=agent.entry.identity.name,
                theme=agent.entry.identity.theme,
                workspace=context.place.workdir,
                files=files,
                memory=remembered(files, added_in(history, seat), window, names) if has_memory else "",
                time_zone=session.snapshot.household.time_zone(seat.person),
                channel=session.entry.last_channel,
                seat=seat,
                household=session.snapshot.household.people,
                extra_prompt="\n\n".join(
                    filter(None, (work.rights.system_prompt, work.options.extra_prompt))
                ),
                subagent=is_subagent,
                skills_index=await self._skills.index(context, unedited=unedited) if has_skills else None,
                sandbox_note=context.place.note,
                tool_names=names,
                server_notes=_server_notes(tools, context),
                chat_only=context.caller.model.chat_only,
            )
        )


def may_read_notes(context: Context, tool_names: Collection[str]) -> bool:
    """Neither the prompt nor a guest's `/memory` may be a way to notes that the tool policy withholds."""
    if context.caller.model.chat_only:
        return policy_of(context).verdict("memory_get").allowed
    return "memory_get" in tool_names or "remember" in tool_names


def _server_notes(tools: Toolbox, context: Context) -> str:
    if not tools.servers:
        return ""
    from clawtrio.tools.server_notes import server_notes

    return server_notes(tools.servers, context.caller.model.context_window)


def _look_at_disk(
    agent_id: str, models: Models, workspace: WorkspaceFiles, skills: Skills
) -> tuple[tuple[WorkspaceFile, ...], bool]:
    """The prompt's files, and whether the models and skills are unedited and so need no trip to a thread."""
    return workspace.read_blocking(), models.is_unedited(agent_id) and skills.is_unedited(agent_id)
