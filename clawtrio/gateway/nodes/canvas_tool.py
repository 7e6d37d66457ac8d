"""The `canvas` tool: a web view on a node with a screen."""

import re
from functools import partial
from typing import Annotated, Literal
from urllib.parse import unquote

import trio
from msgspec import Meta

from clawtrio.gateway.nodes.canvas import Canvas, CanvasTokens, canvas_in, path_segments, read_page
from clawtrio.gateway.nodes.captures import PICTURE_PARAMS, save_capture
from clawtrio.gateway.nodes.exec import may_use_nodes
from clawtrio.gateway.nodes.invoker import Invoker
from clawtrio.gateway.nodes.registry import NodeRegistry
from clawtrio.tools.schema import schema_without
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError

_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


class CanvasArguments(Arguments, frozen=True):
    action: Literal["present", "hide", "navigate", "eval", "snapshot"]
    node: str | None = None
    url: Annotated[str, Meta(description="or a file in canvas/")] = ""
    java_script: str = ""
    # Clawdbot's name for the `url` of `present`.
    target: str = ""


def canvas_tool(
    registry: NodeRegistry, invoker: Invoker, canvas_tokens: CanvasTokens
) -> Tool[CanvasArguments]:
    return Tool(
        "canvas",
        "Show a web page on a node's screen.",
        CanvasArguments,
        partial(_run_action, registry, invoker, canvas_tokens),
        may_use_nodes,
        schema=schema_without(CanvasArguments, "target"),
    )


async def _run_action(
    registry: NodeRegistry,
    invoker: Invoker,
    canvas_tokens: CanvasTokens,
    context: Context,
    arguments: CanvasArguments,
) -> object:
    action, url = arguments.action, (arguments.url or arguments.target).strip()
    canvas, seat = None, context.caller.seat
    if action in ("present", "navigate") and not _WEB_ADDRESS.match(url):
        canvas = canvas_in(context.config, seat.folder, is_owner=seat.is_owner)
        url = await _own_page(context, canvas, url)
    _, connection = await registry.resolve(arguments.node, f"canvas.{action}")
    params: dict[str, object] = {}
    if action in ("present", "navigate"):
        params["url"] = canvas_tokens.url(connection, canvas, url) if canvas else url
    elif action == "eval":
        if not arguments.java_script.strip():
            raise ToolError("Give the code in javaScript.")
        params["javaScript"] = arguments.java_script
    elif action == "snapshot":
        params = {**PICTURE_PARAMS, "format": "jpeg"}
    payload = await invoker.invoke(connection, f"canvas.{action}", params)
    if action == "snapshot":
        return await save_capture(context, payload)
    return payload if action == "eval" and payload else "Done."


async def _own_page(context: Context, canvas: Canvas, given: str) -> str:
    """The page's path within the canvas folder. Raises ToolError if it cannot be served."""
    if not context.config.canvas_host.enabled:
        raise ToolError("canvasHost.enabled is false, so url must start with http:// or https://.")
    folder = str(canvas.folder) if canvas.is_root else "canvas"
    path = given.removeprefix(f"{folder}/").removeprefix(f"{context.place.workdir}/").removeprefix("./")
    path = path.removeprefix("canvas/").lstrip("/")
    names = path_segments(unquote(re.split("[?#]", path)[0]))
    try:
        await trio.to_thread.run_sync(read_page, canvas, names)
    except OSError as error:
        raise ToolError(
            f"Cannot show {folder}/{'/'.join(names)[:200]}: {error.strerror or 'no such page'}. "
            f"Write the page into {folder}/, or give an http(s) address."
        ) from None
    return path
