"""Gathers what a turn needs: its model, tools, system prompt, transcript and message."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import tzinfo
from typing import cast, get_args

from msgspec.structs import replace

from clawtrio.agent.prompt import PromptFacts, system_prompt
from clawtrio.agent.settings import ContextSettings, context_settings
from clawtrio.agent.workspace import WorkspaceFiles
from clawtrio.batching import shared_read
from clawtrio.clock import now_ms
from clawtrio.config import Agent
from clawtrio.conversation import (
    Image,
    ModelInfo,
    Text,
    ThinkingLevel,
    UserMessage,
)
from clawtrio.errors import UserError
from clawtrio.journal.records import Work
from clawtrio.ports import Caller
from clawtrio.providers import Models
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.attachments import MAX_FILES, receive
from clawtrio.runtime.turn.metering import MeteredModel, payer
from clawtrio.runtime.turn.owner import approver_chat
from clawtrio.runtime.turn.user_message import local_time, turn_text
from clawtrio.sandbox.settings import writes_workspace
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry, transcript_name
from clawtrio.sessions.transcript import Transcript
from clawtrio.tools.skills import Skills
from clawtrio.tools.tool import Context
from clawtrio.tools.toolbox import Toolbox, with_model


class Preparation:
    """Each step raises UserError or ModelError, with words for the chat, where it cannot be done."""

    def __init__(self, hub: Hub, works: Sequence[Work], entry: SessionEntry) -> None:
        self.hub = hub
        self.snapshot: Snapshot = hub.snapshot
        self.works = works
        self.work = works[0]
        self.entry = entry
        # What to tell the chat of files that could not be fetched.
        self.problems: list[str] = []
        self._defaults = self.snapshot.config.agents.defaults
        self._context: Context | None = None
        self._unedited = False
        self.show_output: Callable[[str], None] | None = None

    @property
    def agent(self) -> Agent:
        return self.snapshot.agent(self.work.agent_id)

    @property
    def verbose(self) -> str:
        return self.work.options.verbose or self.entry.verbose_level or self._defaults.verbose_default

    @property
    def thinking(self) -> ThinkingLevel:
        level = self.work.options.thinking or self.entry.thinking_level or self._defaults.thinking_default
        return cast(ThinkingLevel, level if level in get_args(ThinkingLevel) else "off")

    @property
    def elevated(self) -> str | None:
        return self.work.options.elevated or self.entry.elevated_level or self._defaults.elevated_default

    @property
    def context(self) -> ContextSettings:
        return context_settings(self._defaults, private=SessionKey.parse(self.work.session_key).kind == "dm")

    @property
    def chosen_model(self) -> str | None:
        return self.work.options.model or self.entry.chosen_model

    async def wait_for_model(self, tell: Callable[[str], Awaitable[None]]) -> None:
        """Returns at once, unless the embedded model is being downloaded. It raises nothing."""
        await self.snapshot.models.wait_until_ready(self.work.agent_id, self.chosen_model, tell)

    async def look_for_edits(self) -> None:
        """One trip to a thread. Unless it finds an edit, `model` and `system` then need none of their own."""
        sources = self.snapshot.models, self._workspace_files(), self.hub.tool_services.skills
        self._unedited = await shared_read(_is_unedited, self.agent.id, *sources)

    async def model(self) -> MeteredModel:
        model = await self.snapshot.models.for_agent(
            self.agent.id, self.chosen_model, unedited=self._unedited
        )
        return MeteredModel(self.hub, self.snapshot, self.works, model, self.chosen_model)

    def context_for(self, model: ModelInfo) -> Context:
        """A turn that answers several people has only the rights that all of them have."""
        if not self._context:
            work, config = self.work, self.snapshot.config
            messages = [each.message for each in self.works if each.message]
            owner = all(each.rights.owner for each in self.works)
            approver = approver_chat(self.snapshot, work, by_owner=owner)
            caller = Caller(
                agent_id=work.agent_id,
                session_key=work.session_key,
                run_id=work.id,
                origin=work.origin,
                model=model,
                address=work.reply_to,
                message_id=messages[-1].message_id if messages else None,
                senders=tuple(dict.fromkeys(message.sender for message in messages)),
                rights=replace(work.rights, owner=owner, payer=payer(work), approver=approver),
                elevated=self.elevated,
            )
            place = self.hub.tool_services.workplace(config, work.agent_id, work.session_key)
            self._context = Context(
                config, caller, place, self.hub, self.entry.exec_settings, self.show_output
            )
        return with_model(self._context, model)

    async def tools(self, model: ModelInfo) -> Toolbox:
        context, tool_services = self.context_for(model), self.hub.tool_services
        if model.chat_only:
            return Toolbox(context, ())
        return Toolbox(context, [*tool_services.tools, *await tool_services.external.tools(context)])

    async def system(self, tools: Toolbox) -> str:
        assert self._context
        work, agent, context = self.work, self.agent, self._context
        names = tuple(spec.name for spec in tools.specs)
        is_subagent = SessionKey.parse(work.session_key).kind == "subagent"
        has_skills = "read" in names and not is_subagent
        await self.snapshot.seed_workspace(agent.id)
        files = await self._workspace_files().read(unedited=self._unedited)
        skills = self.hub.tool_services.skills
        extra = (work.rights.system_prompt, work.options.extra_prompt)
        return system_prompt(
            PromptFacts(
                agent_name=agent.entry.identity.name,
                theme=agent.entry.identity.theme,
                workspace=context.place.workdir,
                files=files,
                time_zone=self._defaults.user_timezone,
                channel=self.entry.last_channel,
                is_group=self.entry.chat_type in ("group", "channel"),
                shares_notes=context.config.session.dm_scope != "main",
                extra_prompt="\n\n".join(filter(None, extra)),
                subagent=is_subagent,
                skills_index=await skills.index(context, unedited=self._unedited) if has_skills else None,
                sandbox_note=context.place.note,
                tool_names=names,
                chat_only=context.caller.model.chat_only,
            )
        )

    async def transcript(self, name: str | None = None, session_id: str | None = None) -> Transcript:
        path = self.agent.sessions_dir / (name or transcript_name(self.work.session_key, self.entry))
        return await self.hub.transcripts.open(
            path, session_id or self.entry.session_id, self.agent.workspace, self.work.session_key
        )

    async def user_message(self, works: Sequence[Work], asides: Sequence[Work] = ()) -> UserMessage:
        now, noted = now_ms(), []
        images: list[Image] = []
        for work in works:
            lines = [work.text] if work.text else []
            images += work.images
            files = len(work.message.attachments) if work.message else 0
            for number in range(min(files, MAX_FILES)):
                assert self._context
                received = await receive(self.hub, self._context, work, number)
                lines.append(received.note)
                images += [received.image] if received.image else []
                self.problems += [received.problem] if received.problem else []
            if files > MAX_FILES:
                lines.append(f"[Only the first {MAX_FILES} of the sender's {files} files were taken]")
                self.problems.append(f"I took only the first {MAX_FILES} of your {files} files.")
            noted.append(replace(work, text="\n".join(lines)))
        return UserMessage((Text(turn_text(noted, asides, local_time(now, self._zone()))), *images), now)

    def _workspace_files(self) -> WorkspaceFiles:
        confined = writes_workspace(self.snapshot.config, self.agent.id)
        return self.snapshot.workspace_files(self.agent.id, confined=confined)

    def _zone(self) -> tzinfo | None:
        if not (name := self._defaults.user_timezone):
            return None
        from zoneinfo import ZoneInfo

        try:
            return ZoneInfo(name)
        except (ValueError, KeyError, OSError):
            raise UserError(
                f"agents.defaults.userTimezone is '{name}', which is no time zone. "
                "Write it like Europe/Berlin."
            ) from None


def _is_unedited(agent_id: str, models: Models, workspace: WorkspaceFiles, skills: Skills) -> bool:
    return models.is_unedited(agent_id) and workspace.is_unedited() and skills.is_unedited(agent_id)
