"""Tools that hand work to another session. It goes through the inbox, so it survives a restart."""

import uuid
from typing import Annotated, Any

import trio
from msgspec import Meta
from msgspec.structs import replace

from clawtrio.config import normalise_agent_id
from clawtrio.conversation import ThinkingLevel
from clawtrio.journal.records import Options, Work
from clawtrio.routing import agent_of_key, canonical_key
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.runtime.turn.tools.reach import may_reach_agent, may_spawn_as
from clawtrio.runtime.turn.tools.sessions import NOT_THIS_AGENT, Directory
from clawtrio.session_key import SessionKey
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError

MAX_WAIT_SECONDS = 600
MAX_CHILDREN = 20
# Sub-agents started one after another by reports, with no person speaking in between.
MAX_SPAWN_HOPS = 10


class Send(Arguments, frozen=True):
    message: str
    session_key: str | None = None
    label: str | None = None
    agent_id: str | None = None
    timeout_seconds: Annotated[float, Meta(description="0: do not wait")] = 30


class Spawn(Arguments, frozen=True):
    task: str
    label: str | None = None
    agent_id: str | None = None
    model: str | None = None
    thinking: ThinkingLevel | None = None
    run_timeout_seconds: float | None = None


class Delegation:
    """The `sessions_send` and `sessions_spawn` tools."""

    def __init__(self, snapshots: Snapshots, queue: WorkQueue, lanes: Lanes, directory: Directory) -> None:
        self._snapshots = snapshots
        self._queue = queue
        self._lanes = lanes
        self._directory = directory
        # The session that each waiting session waits for, to refuse a wait that would close a circle.
        self._waits_on: dict[str, str] = {}
        # Sub-agents that have no lane yet, since their work is still being written.
        self._starting: set[str] = set()
        self.tools: list[Tool[Any]] = [
            Tool("sessions_send", "Ask another session or agent, and get its reply.", Send, self._send),
            Tool("sessions_spawn", "Start a sub-agent on a task; it reports back later.", Spawn, self._spawn),
        ]

    async def _send(self, context: Context, asked: Send) -> object:
        caller = context.caller
        key, is_private = await self._target(context, asked)
        if key == caller.session_key:
            raise ToolError("That is your own session. Answer directly instead.")
        if caller.rights.hops > context.config.session.agent_to_agent.max_ping_pong_turns:
            raise ToolError(
                "This exchange is long enough (session.agentToAgent.maxPingPongTurns). Answer now."
            )
        seconds = min(asked.timeout_seconds, MAX_WAIT_SECONDS)
        if seconds > 0 and self._leads_to(key, caller.session_key):
            raise ToolError(f"{key} is waiting for your answer. Put what you have to say in your reply.")
        # A group's session must not be given the private files of whoever writes into it.
        home = "" if SessionKey.parse(key).is_group and not is_private else caller.rights.home
        work = Work(
            str(uuid.uuid4()),
            agent_of_key(key),
            key,
            "agent",
            f"[From the session {caller.session_key}, which gets your reply]\n{asked.message}",
            rights=replace(caller.rights, hops=caller.rights.hops + 1, system_prompt=None, home=home),
            options=Options(spawned_by=caller.session_key if is_private else None),
        )
        result = {"runId": work.id, "sessionKey": key}
        if seconds <= 0:
            await self._queue.submit(work)
            return result | {"status": "accepted"}
        # The wait is recorded before any checkpoint, so that two turns cannot both pass the test above.
        self._waits_on[caller.session_key] = key
        try:
            await self._queue.submit(work)
            async with context.conversations.waiting(caller):
                with trio.move_on_after(seconds):
                    outcome = await self._queue.outcome(work.id)
                    return result | {
                        "status": outcome.status,
                        "error" if outcome.status == "error" else "reply": outcome.text,
                    }
        finally:
            del self._waits_on[caller.session_key]
        return result | {"status": "timeout"}

    async def _target(self, context: Context, asked: Send) -> tuple[str, bool]:
        """The session's key, and whether it is one kept for this caller alone."""
        config, caller = context.config, context.caller
        agent_id = normalise_agent_id(asked.agent_id) if asked.agent_id else None
        if not (name := asked.session_key or asked.label or (agent_id and "main")):
            raise ToolError("Give sessionKey, label or agentId.")
        key = canonical_key(config, name, agent_id or caller.agent_id)
        agent_id = agent_of_key(key)
        is_main = key == canonical_key(config, "main", agent_id)
        if is_main and agent_id != caller.agent_id and not self._directory.may_see(context, key, None):
            if not may_reach_agent(config, caller, agent_id):
                raise ToolError(NOT_THIS_AGENT)
            # The other agent's main session would carry one person's words into its answer to another.
            return SessionKey.parse(caller.session_key).delegated_to(agent_id).text, True
        key, entry = await self._directory.find(context, name, agent_id if asked.agent_id else None)
        if not (entry or is_main):
            raise ToolError(f"There is no session {key}. sessions_list shows those that exist.")
        return key, False

    def _leads_to(self, start: str, goal: str) -> bool:
        key: str | None = start
        while key and key != goal:
            key = self._waits_on.get(key)
        return key == goal

    async def _spawn(self, context: Context, asked: Spawn) -> object:
        config, caller, snapshot = context.config, context.caller, self._snapshots.current
        agent_id = normalise_agent_id(asked.agent_id) if asked.agent_id else caller.agent_id
        if not asked.task.strip():
            raise ToolError("The task is empty. Say what the sub-agent is to do.")
        if not may_spawn_as(config, caller, agent_id):
            raise ToolError(f"forbidden: {agent_id} is not in this agent's subagents.allowAgents.")
        if caller.rights.hops >= MAX_SPAWN_HOPS:
            raise ToolError(f"{MAX_SPAWN_HOPS} sub-agents have run in a row. Report to the user first.")
        active = (lane.session_key for lane in self._lanes.active())
        children = self._starting | {key for key in active if SessionKey.parse(key).kind == "subagent"}
        if len(children) >= max(MAX_CHILDREN, config.agents.defaults.subagents.max_concurrent):
            raise ToolError(
                f"{len(children)} sub-agents are running or waiting. Try again when some have finished."
            )
        model = (
            snapshot.agent(agent_id).entry.subagents.model.primary
            or config.agents.defaults.subagents.model.primary
        )
        if asked.model:
            model = snapshot.models.resolve_ref(agent_id, asked.model)
        run_id = str(uuid.uuid4())
        key = SessionKey.of(agent_id, f"subagent:{run_id}").text
        rights = replace(caller.rights, hops=caller.rights.hops + 1)
        report = Work(
            f"{run_id}/report",
            caller.agent_id,
            caller.session_key,
            "system",
            f'[Your sub-agent on "{(asked.label or asked.task)[:80]}" has ended. Pass on the result.]\n',
            reply_to=caller.address,
            rights=rights,
        )
        options = Options(
            model=model,
            thinking=asked.thinking,
            timeout_seconds=asked.run_timeout_seconds if (asked.run_timeout_seconds or 0) > 0 else None,
            label=asked.label,
            spawned_by=caller.session_key,
        )
        work = Work(
            run_id, agent_id, key, "subagent", asked.task, rights=rights, options=options, then=report
        )
        self._starting.add(key)
        try:
            await self._queue.submit(work)
        finally:
            self._starting.remove(key)
        return {"status": "accepted", "childSessionKey": key, "runId": run_id}
