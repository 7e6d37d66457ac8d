"""What a guest is told of a failure."""

from collections.abc import Sequence

from clawtrio.errors import UserError
from clawtrio.journal.records import Work
from clawtrio.ports import ModelError
from clawtrio.runtime.budget import BudgetSpent

NOT_SET_UP = "Something in my set-up needs mending. My owner can see what with `clawtrio why`."


def error_text_for(error: ModelError | UserError, works: Sequence[Work]) -> str:
    """Paths, keys' places and settings are the owner's business."""
    if isinstance(error, ModelError):
        tells_of_setup = error.fault in ("unconfigured", "auth", "billing")
    else:
        tells_of_setup = not isinstance(error, BudgetSpent)
    return NOT_SET_UP if tells_of_setup and not any(work.rights.owner for work in works) else str(error)
