"""The tools of one turn: offered and called under its policy, with every failure made a result."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.conversation import ModelInfo, Text, ToolCall, ToolResult, ToolSpec, has_images
from clawtrio.errors import UserError, first_cause
from clawtrio.tools.arguments import decode_arguments
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.policy import Policy, canonical_name, needs_approval, policy_for
from clawtrio.tools.tool import Context, Tool, ToolError

log = logging.getLogger(__name__)


class Toolbox:
    """The tools that one turn may call. Of two tools with one name, the first counts."""

    def __init__(
        self,
        context: Context,
        tools: Sequence[Tool[Any]],
        approvals: Approvals | None = None,
        unlisted: frozenset[str] | None = None,
    ) -> None:
        """`unlisted` names the tools to offer on demand. By default they are those that do not fit."""
        self._context = context
        self._tools: dict[str, Tool[Any]] = {tool.name: tool for tool in reversed(tools)}
        self._approvals = approvals
        self._policy = policy_of(context)
        self.role = context.caller.seat.role
        # Sorted by name, so that a provider's prompt cache keeps matching.
        allowed = [self._tools[name] for name in _allowed(self._policy, tuple(self._tools))]
        self._offered = [tool for tool in allowed if tool.available(context)]
        self.servers = {tool.server for tool in self._offered if tool.server}
        if unlisted is None and self.servers:
            # Here and below, a gateway imports the module only if its config has a use for it.
            from clawtrio.tools import on_demand

            limits = (context.config.mcp.max_listed_tools, context.caller.model.context_window)
            unlisted = on_demand.left_out(self._offered, *limits)
        self._unlisted = unlisted or frozenset()

    def for_model(self, model: ModelInfo) -> "Toolbox":
        """The same tools, under the policy of a fallback model."""
        context = with_model(self._context, model)
        if context is self._context:
            return self
        return Toolbox(context, tuple(self._tools.values()), self._approvals, self._unlisted)

    def offers(self, name: str) -> bool:
        """Whether the tool is listed, or to be had on demand."""
        return name in self._finders or any(tool.name == name for tool in self._offered)

    @cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        listed = [tool.spec for tool in self._offered if tool.name not in self._unlisted]
        return (*listed, *[tool.spec for tool in self._finders.values()])

    def unwrapped(self, call: ToolCall) -> ToolCall:
        """The call that a call of `tool_run` holds. Any other, or one that is malformed, stays as it is."""
        if not self._finders:
            return call
        from clawtrio.tools import on_demand

        if call.name == on_demand.RUN and call.malformed_arguments is None:
            with suppress(ToolError):
                inner = decode_arguments(on_demand.RunArguments, call.arguments)
                return replace(call, name=inner.name.strip(), arguments=inner.arguments)
        return call

    async def call(self, call: ToolCall) -> ToolResult:
        context, call = self._context, self.unwrapped(call)
        try:
            tool = self._finders.get(call.name) or self._permitted(call.name)
            arguments = _arguments(tool, call)
            if call.name not in self._finders and needs_approval(
                context.config, context.caller.agent_id, tool
            ):
                from clawtrio.tools.tool_approval import get_approval

                await get_approval(context, self._approvals, tool.name, arguments)
            if has_images(result := _as_result(await tool.run(context, arguments))):
                from clawtrio.tools import pictures

                return await pictures.for_model(context, result)
            return result
        except Exception as error:
            failure = {
                "status": "error",
                "tool": call.name[:100],
                "error": _explain(call, first_cause(error)),
            }
            return ToolResult((Text(_json(failure)),), is_error=True)

    @cached_property
    def _finders(self) -> dict[str, Tool[Any]]:
        """The two tools that lead to those on demand. Policy judges only the tools that they lead to."""
        if unlisted := [tool for tool in self._offered if tool.name in self._unlisted]:
            from clawtrio.tools import on_demand

            return {on_demand.RUN: on_demand.RUN_TOOL, on_demand.SEARCH: on_demand.search_tool(unlisted)}
        return {}

    def _permitted(self, name: str) -> Tool[Any]:
        tool = self._tools.get(name if name in self._tools else canonical_name(name))
        if tool is None or not tool.available(self._context):
            problem = "There is no such tool here"
        elif not (verdict := self._policy.verdict(tool.name)).allowed:
            problem = f"This tool is {verdict.reason}"
        else:
            return tool
        raise ToolError(f"{problem}. Your tools: {', '.join(spec.name for spec in self.specs) or 'none'}.")


def with_model(context: Context, model: ModelInfo) -> Context:
    if model.ref == context.caller.model.ref:
        return context
    return replace(context, caller=replace(context.caller, model=model))


def policy_of(context: Context) -> Policy:
    caller, place = context.caller, context.place
    return policy_for(
        context.config,
        caller.agent_id,
        caller.session_key,
        caller.model.provider,
        caller.model.id,
        place.sandboxed,
        place.workspace_access,
        caller.rights,
    )


@lru_cache(maxsize=128)
def _allowed(policy: Policy, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(name for name in names if policy.verdict(name).allowed))


def _arguments(tool: Tool[Any], call: ToolCall) -> object:
    if call.malformed_arguments is not None:
        raise ToolError(
            "The arguments were not one complete JSON object, so nothing ran. "
            "Call the tool again; if they were long, do the work in smaller parts."
        )
    if tool.schema is not None and not tool.arguments.__struct_fields__:
        return call.arguments
    return decode_arguments(tool.arguments, call.arguments)


def _as_result(value: object) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    return ToolResult(
        (Text(jsonio.well_formed(value) or "(no output)" if isinstance(value, str) else _json(value)),)
    )


def _explain(call: ToolCall, error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    elif isinstance(error, ToolError | UserError | OSError):
        text = str(error)
    else:
        # An unexpected error's message may hold secrets, so the model does not get it.
        log.error("The tool %s failed", call.name, exc_info=error)
        text = f"The tool failed with {type(error).__name__}. The gateway's log has the details."
    return jsonio.well_formed(text)


def _json(value: object) -> str:
    return jsonio.dumps(value).decode()
