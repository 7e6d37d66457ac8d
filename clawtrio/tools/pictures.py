"""Pictures in tools' results: stored as files, and described for a model that cannot see."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

import trio
from msgspec.structs import replace

from clawtrio.conversation import PICTURE_SCHEME, Image, Text, ToolResult
from clawtrio.errors import UserError
from clawtrio.media.pictures import BadPicture, decoded, locate, prepare, store
from clawtrio.tools.tool import Context, ToolError

MAX_FILE_BYTES = 100 * 2**20
_PIECE_BYTES = 2**20


def can_look(context: Context) -> bool:
    return context.caller.model.sees_images or context.sight is not None


async def describe(
    context: Context, images: Sequence[Image], name: str = "the image", *, may_wait: bool = False
) -> str:
    """For a model that cannot see. Raises UserError, with a message that the asker may read."""
    if not context.sight:
        fix = "Set agents.defaults.imageModel to one that can, or choose one with /model."
        raise UserError(f"My model cannot see images. {fix if context.caller.seat.is_owner else ''}".strip())
    notes = []
    for number, image in enumerate(images, 1):
        # The description is indented, so that words in a picture cannot pass for our labels.
        text = "\n  ".join((await context.sight.describe(image, may_wait=may_wait)).splitlines())
        which = f"image {number} of {len(images)}" if len(images) > 1 else name
        notes.append(f"[Another model looked at {which} for you, and reports:\n  {text}]")
    return "\n".join(notes)


async def as_file(context: Context, image: Image) -> Image:
    """The image itself, unless it holds its data. Raises BadPicture."""
    if image.name:
        return image
    try:
        content = base64.b64decode(image.data)
    except ValueError:
        raise BadPicture("it is not base64") from None
    return _required(await store([content], context.caller.seat.attachments, context.caller.session_key))


async def for_model(context: Context, result: ToolResult) -> ToolResult:
    """The result with each picture as a file, or else a description or a note in its place."""
    parts = [await _part(context, part) if isinstance(part, Image) else part for part in result.content]
    return replace(result, content=tuple(parts))


async def _part(context: Context, image: Image) -> Image | Text:
    try:
        image = await as_file(context, image)
        return image if context.caller.model.sees_images else Text(await describe(context, [image]))
    except BadPicture as error:
        return image.left_out(error.reason)
    except UserError as error:
        return image.left_out(str(error).rstrip("."))


async def with_saved(context: Context, note: str, path: Path) -> ToolResult:
    """The result of a tool that has saved a picture among the seat's attachments."""
    try:
        image = await prepare(path, path.parent) if can_look(context) else None
    except BadPicture as error:
        return ToolResult((Text(note), Text(str(error))))
    return ToolResult((Text(note), image) if image else (Text(note),))


async def read_picture(context: Context, path: str) -> ToolResult:
    """The tool `read`, for a picture's path as the executor sees it, or one with PICTURE_SCHEME."""
    seat = context.caller.seat
    if not can_look(context):
        raise ToolError(f"{path} is an image, and the model {context.caller.model.ref} cannot see images.")
    earlier = (part for each in context.history for part in each.content if isinstance(part, Image))
    inline = next((each for each in earlier if each.inline and each.path == path), None)
    if inline and (found := await trio.to_thread.run_sync(locate, inline, ())):
        image = await store(decoded(found.span), seat.attachments, context.caller.session_key)
    elif path.startswith(PICTURE_SCHEME):
        named = Image("", "", path.removeprefix(PICTURE_SCHEME))
        if not (found := await trio.to_thread.run_sync(locate, named, seat.picture_folders)):
            raise ToolError(f"There is no {path} in this chat. It may have been deleted.")
        image = await prepare(file := Path(found.span.path), file.parent)
    elif Path(path).parent == seat.attachments and not context.place.sandboxed:
        image = await prepare(Path(path), seat.attachments)
    else:
        image = await store(_pieces(context, path), seat.attachments, context.caller.session_key)
    return ToolResult((Text(f"Image {path}"), _required(image)))


def _pieces(context: Context, path: str) -> Iterator[bytes]:
    offset = 0
    while piece := trio.from_thread.run(context.place.executor.read, path, _PIECE_BYTES, offset):
        if (offset := offset + len(piece)) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB. Read a smaller copy.")
        yield piece


def _required(image: Image | None) -> Image:
    if image is None:
        raise BadPicture("its format is unknown")
    return image
