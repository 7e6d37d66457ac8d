"""Puts a document that a person sent into the turn: all of a short one, and the start of a long one."""

from pathlib import Path

from clawtrio.errors import UserError
from clawtrio.media.document_calls import Request
from clawtrio.media.documents import Unreadable
from clawtrio.media.session_files import text_path
from clawtrio.runtime.turn.pictures import unseen
from clawtrio.runtime.turn.received import Received
from clawtrio.tools.documents import describe_scans, excerpt_for, marked, page_list
from clawtrio.tools.tool import Context

MAX_CHARACTERS = 12_000


async def receive_document(
    context: Context, path: Path, place: str, name: str, files: int = 1
) -> Received | None:
    """None for a file that is no document. Raises Postponed.

    `place` is what the turn's tools call it, and `files` is how many the turn has.
    """
    note = f"[file attached: {place}]"
    shown_name = " ".join(name.replace("`", "'").split())[:100]
    request = Request(path=str(path), name=name, max_characters=MAX_CHARACTERS, save_to=str(text_path(path)))
    try:
        if not (found := await excerpt_for(context, request, files)):
            return None
    except (Unreadable, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return Received(
            f"{note}\n[It cannot be read, so do not guess at it. The sender is told why: {reason}]",
            problem=f"I could not read `{shown_name}`: {reason}.",
        )
    excerpt, images = found
    note = f"{note}\n{marked(excerpt, 'read')}"
    pages = page_list([scan.page for scan in excerpt.scans])
    if excerpt.scans and not images:
        fix = " Set agents.defaults.imageModel to one that can." if context.caller.seat.is_owner else ""
        problem = f"I could not read the scanned {pages} of `{shown_name}`: my model cannot see images.{fix}"
        return Received(note, problem=problem)
    if context.caller.model.sees_images or not images:
        return Received(note, tuple(images))
    try:
        return Received(f"{note}\n{await describe_scans(context, excerpt, images, path, may_wait=True)}")
    except UserError as error:
        return unseen(note, f"I could not read the scanned {pages} of `{shown_name}`. {error}")
