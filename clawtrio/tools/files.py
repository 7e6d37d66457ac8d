"""`read`, `write`, `edit` and `apply_patch`. They touch files only through the turn's executor."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Annotated, Any

import trio
from msgspec import Meta

from clawtrio.config.paths import expand_home
from clawtrio.conversation import PICTURE_SCHEME, ToolResult
from clawtrio.errors import UserError
from clawtrio.files import decode_text
from clawtrio.media.document_calls import (
    DAMAGED,
    HEAD_BYTES,
    container_of,
    is_named_as_document,
)
from clawtrio.media.picture_formats import picture_type
from clawtrio.ports import Executor
from clawtrio.tools.patch import Change, apply_hunks, parse_patch, replace_once
from clawtrio.tools.path_locks import host_path, locked_paths
from clawtrio.tools.policy import agent_tools
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError
from clawtrio.tools.workspace_only import check_patch

MAX_LINES = 2000
MAX_TEXT_BYTES = 50 * 1024
MAX_EDIT_BYTES = 8 * 1024 * 1024
MAX_SKIPPED_BYTES = 256 * 1024 * 1024
MAX_PATCH_BYTES = 32 * 1024 * 1024
_SKIP_BYTES = 1024 * 1024
_UNDO_SECONDS = 30

# The notes that gather facts, below a seat's folder or the household's.
_GATHERS_FACTS = re.compile(r"memory\.md|memory/\d{4}-\d\d-\d\d\.md|lists/.+\.md", re.IGNORECASE)


class Read(Arguments, frozen=True):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=0, description="Lines")] = MAX_LINES
    page: Annotated[int, Meta(ge=0, description="Or slide, or sheet")] = 0


class Write(Arguments, frozen=True):
    path: str
    content: str


class Edit(Arguments, frozen=True):
    path: str
    old_text: str
    new_text: str


class ApplyPatch(Arguments, frozen=True):
    input: str


def resolve_path(context: Context, path: str) -> str:
    """A model's path as the executor sees it. Relative ones start at the workspace."""
    path = path.strip()
    if not path or "\0" in path:
        raise ToolError("The path is empty or holds a NUL character.")
    if path.partition("/")[0] == "~" and context.place.sandboxed:
        raise ToolError(f"~ has no meaning in the sandbox. Give a path under {context.place.workdir}.")
    return posixpath.normpath(
        posixpath.join(context.place.workdir, expand_home(path, context.config.paths.home))
    )


async def _read(context: Context, arguments: Read) -> str | ToolResult:
    if arguments.path.startswith(PICTURE_SCHEME):
        return await _read_picture(context, arguments.path.strip())
    executor, path = context.place.executor, resolve_path(context, arguments.path)
    data = await executor.read(path, MAX_TEXT_BYTES + 1)
    if picture_type(data):
        return await _read_picture(context, path)
    first, limit = max(arguments.offset, 1), min(arguments.limit or MAX_LINES, MAX_LINES)
    container = container_of(data[:HEAD_BYTES], path)
    is_binary = b"\0" in data and "\0" in decode_text(data, "replace")
    # Text is shown as it is unless a page is asked for, so that `edit` finds what the model has read.
    is_document = container not in (None, "text") or (container and arguments.page)
    if is_document:
        from clawtrio.tools.documents import position, read_through_executor

        if result := await read_through_executor(context, path, position(arguments.page, first), limit):
            return result
    if is_binary or is_document:
        if is_named_as_document(path):
            raise ToolError(f"Cannot read {path}: {DAMAGED}.")
        raise ToolError(f"{path} is not text, an image, a PDF or an office document. Convert it first.")
    if b"\0" in data:
        # The file is UTF-16, whose lines cannot be found in its bytes.
        text = decode_text(await _whole(executor, path), "replace")
        data = "".join(text.split("\n", min(first, len(text) + 1) - 1)[first - 1 :]).encode()
    elif first > 1:
        data = await executor.read(path, MAX_TEXT_BYTES + 1, await _start_of_line(executor, path, first))
    if not data:
        return "(empty file)" if first == 1 else f"(the file ends at line {first - 1})"
    page = _page(data, first, limit)
    return _with_base_dir(page, posixpath.dirname(path)) if path.endswith("/SKILL.md") else page


async def _read_picture(context: Context, path: str) -> str | ToolResult:
    from clawtrio.tools.pictures import read_picture

    return await read_picture(context, path)


def _with_base_dir(page: str, folder: str) -> str:
    """A skill names its own folder `{baseDir}`. The note keeps an edit of the file from missing its text."""
    if "{baseDir}" not in page:
        return page
    filled = page.replace("{baseDir}", folder)
    note = "\n\n[The file itself has {baseDir} for the skill's folder.]"
    return filled + note if len(filled) <= 2 * MAX_TEXT_BYTES else f"{page}\n\n[{{baseDir}} is {folder}.]"


async def _start_of_line(executor: Executor, path: str, number: int) -> int:
    offset, line = 0, 1
    while offset < MAX_SKIPPED_BYTES:
        if not (data := await executor.read(path, _SKIP_BYTES, offset)):
            raise ToolError(f"Line {number} is past the end of {path}, which has at most {line} lines.")
        breaks = data.count(b"\n")
        if line + breaks >= number:
            return offset + len(data) - len(data.split(b"\n", number - line)[-1])
        offset, line = offset + len(data), line + breaks
    raise ToolError(f"Line {number} is over {MAX_SKIPPED_BYTES >> 20} MiB into {path}. Use tail or sed.")


def _page(data: bytes, first: int, limit: int) -> str:
    *lines, rest = data[:MAX_TEXT_BYTES].split(b"\n", limit)
    if len(data) <= MAX_TEXT_BYTES and (len(lines) < limit or not rest):
        shown, note = data, ""
    elif lines:
        shown = b"\n".join(lines)
        note = f"\n\n[Lines {first}-{first + len(lines) - 1}. Continue with offset={first + len(lines)}.]"
    else:
        shown, note = (
            rest,
            f"\n\n[Line {first} is cut at {MAX_TEXT_BYTES} bytes. The next is offset={first + 1}.]",
        )
    text = decode_text(shown, "replace").replace("\r\n", "\n").removesuffix("\r")
    # A cut line may end in half a character.
    if "\ufffd" in text[:-1] and "\ufffd".encode() not in shown:
        note += "\n\n[This file is not UTF-8, so some letters show as \ufffd. Read it with page=1 for those.]"
    return text + note


async def _write(context: Context, arguments: Write) -> str:
    path, content = resolve_path(context, arguments.path), arguments.content.encode(errors="replace")
    async with _locked(context, [path]):
        await _keep_facts(context, path, content)
        await context.place.executor.write(path, content)
    return f"Wrote {len(content)} bytes to {path}"


async def _edit(context: Context, arguments: Edit) -> str:
    executor, path = context.place.executor, resolve_path(context, arguments.path)
    async with _locked(context, [path]):
        text = _decode(await _whole(executor, path))
        text = await trio.to_thread.run_sync(replace_once, text, arguments.old_text, arguments.new_text, path)
        await executor.write(path, _encode(text))
    return f"Edited {path}"


async def _apply_patch(context: Context, arguments: ApplyPatch) -> str:
    executor = context.place.executor
    steps = [
        (change, resolve_path(context, change.path), resolve_path(context, change.move_to or change.path))
        for change in parse_patch(arguments.input)
    ]
    paths = {path for _, source, target in steps for path in (source, target)}
    await check_patch(context, paths)
    async with _locked(context, paths):
        before: dict[str, bytes | None] = {}
        size = 0
        for path in paths:
            try:
                before[path] = content = await _whole(executor, path)
                size += len(content)
            except FileNotFoundError:
                before[path] = None
            if size > MAX_PATCH_BYTES:
                raise ToolError(f"The files come to over {MAX_PATCH_BYTES >> 20} MiB. Split the patch.")
        for change, _, target in steps:
            if change.kind == "add":
                await _keep_facts(context, target, _encode(change.content))
        await _commit(executor, before, await trio.to_thread.run_sync(_patched, before, steps))
    return "\n".join(f"{change.kind[0].upper()} {target}" for change, _, target in steps)


def _patched(
    before: dict[str, bytes | None], steps: list[tuple[Change, str, str]]
) -> dict[str, bytes | None]:
    files = dict(before)
    for change, source, target in steps:
        old, files[source] = files[source], None
        if change.kind == "add":
            files[target] = _encode(change.content)
        elif old is None:
            raise ToolError(f"{source} does not exist. No file was changed.")
        elif files[target] is not None:
            raise ToolError(f"{target} exists already. No file was changed.")
        elif change.kind == "update":
            files[target] = _encode(apply_hunks(_decode(old), change.hunks, source))
    return files


async def _commit(
    executor: Executor, before: dict[str, bytes | None], after: dict[str, bytes | None]
) -> None:
    """Removals come last, so that a crash in the middle of a move loses nothing."""
    changed = sorted(
        (path for path in after if after[path] != before[path]), key=lambda p: (after[p] is None, p)
    )
    done = []
    try:
        for path in changed:
            await _put(executor, path, after[path])
            done.append(path)
    except (OSError, UserError, trio.Cancelled):
        with trio.move_on_after(_UNDO_SECONDS, shield=True):
            for path in reversed(done):
                await _put(executor, path, before[path])
        raise


async def _put(executor: Executor, path: str, content: bytes | None) -> None:
    await (executor.remove(path) if content is None else executor.write(path, content))


async def _whole(executor: Executor, path: str) -> bytes:
    data = await executor.read(path, MAX_EDIT_BYTES + 1)
    if len(data) > MAX_EDIT_BYTES:
        raise ToolError(f"{path} is larger than {MAX_EDIT_BYTES >> 20} MiB. Change it with a command.")
    return data


def _decode(data: bytes) -> str:
    """Bytes that are not UTF-8 come back unchanged from `_encode`."""
    return data.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _locked(context: Context, paths: Iterable[str]) -> AbstractAsyncContextManager[None]:
    """Under both names, since people may share a sandbox's scratch folder while their notes are apart."""
    return locked_paths([name for path in paths for name in (path, host_path(context, path))])


async def _keep_facts(context: Context, path: str, content: bytes) -> None:
    seat, on_host = context.caller.seat, host_path(context, path)
    folders = filter(None, (seat.folder, seat.shared, *seat.own_folders))
    if any(_GATHERS_FACTS.fullmatch(on_host.removeprefix(f"{folder}/")) for folder in folders):
        from clawtrio.tools.facts.overwriting import refuse_loss

        # Where there is no such note, a sandbox reads a command's file of that name, which a write leaves.
        if context.place.scratch and not await trio.Path(on_host).exists():
            return
        with suppress(FileNotFoundError):
            await refuse_loss(path, await _whole(context.place.executor, path), content)


def _patching_is_on(context: Context) -> bool:
    model = context.caller.model
    own = agent_tools(context.config, context.caller.agent_id).exec.apply_patch
    shared = context.config.tools.exec.apply_patch
    if not (shared.enabled if own.enabled is None else own.enabled):
        return False
    models = {name.strip().lower() for name in own.allow_models or shared.allow_models or ()}
    listed = not models or not models.isdisjoint((model.id.lower(), model.ref.lower()))
    return listed and model.provider.lower() in ("openai", "openai-codex")


TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        "read",
        "Read text, an image, a PDF or an office file. Relative paths start at the workspace.",
        Read,
        _read,
    ),
    Tool("write", "Create or overwrite a file, making its folders.", Write, _write),
    Tool("edit", "Replace oldText, which must occur exactly once in the file.", Edit, _edit),
    Tool(
        "apply_patch",
        "Add, update, move or delete files with a patch from '*** Begin Patch' to '*** End Patch'.",
        ApplyPatch,
        _apply_patch,
        _patching_is_on,
    ),
)
