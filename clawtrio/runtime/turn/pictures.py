"""Shows a turn's model the pictures that a person sent."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from clawtrio.conversation import Image
from clawtrio.errors import UserError
from clawtrio.journal.records import Work
from clawtrio.media.pictures import BadPicture, prepare
from clawtrio.runtime.turn.received import Received
from clawtrio.tools.pictures import as_file, describe
from clawtrio.tools.tool import Context


async def receive_picture(context: Context, path: Path, place: str) -> Received | None:
    """None for a file that is no picture. `place` is what the turn's tools call it."""
    note = f"[image attached: {place}]"
    try:
        image = await prepare(path, context.caller.seat.attachments)
    except BadPicture as error:
        return unseen(note, f"I could not open your picture: {error.reason}.")
    return await _show_or_describe(context, [image], note) if image else None


async def _show_or_describe(context: Context, images: Sequence[Image], note: str) -> Received:
    """The pictures for a model that sees, else what `imageModel` says of them. Raises Postponed."""
    if context.caller.model.sees_images or not images:
        return Received(note, tuple(images))
    try:
        return Received(f"{note}\n{await describe(context, images, may_wait=True)}".strip())
    except UserError as error:
        return unseen(note, f"I could not look at what you sent. {error}")


async def with_pictures_shown(context: Context, works: Sequence[Work]) -> tuple[list[Work], list[str]]:
    """The same for the pictures that came through the API. Also returns what to tell the sender."""
    shown, problems = [], []
    for work in works:
        if work.images:
            try:
                # Work that an earlier version accepted holds its pictures itself.
                images = [await as_file(context, image) for image in work.images]
                received = await _show_or_describe(context, images, "")
            except BadPicture as error:
                received = unseen("", f"I could not open your picture: {error.reason}.")
            work = replace(
                work, text="\n".join(filter(None, (work.text, received.note))), images=received.images
            )
            problems += [received.problem] if received.problem else []
        shown.append(work)
    return shown, problems


def unseen(note: str, problem: str) -> Received:
    told = f"[You cannot see the sender's image, so do not guess at it, and say so. {problem}]"
    return Received(f"{note}\n{told}".strip(), problem=problem)
