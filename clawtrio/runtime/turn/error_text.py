"""What a chat is told of a failure. Only an owner is shown paths, settings and where keys are kept."""

from clawtrio.budget.rules import BudgetSpent
from clawtrio.errors import UserError
from clawtrio.ports import ModelError

NOT_SET_UP = "I am not set up correctly. My owner can see the cause with `clawtrio why`."


def error_text_for(error: ModelError | UserError | OSError, *, to_owner: bool) -> str:
    if isinstance(error, OSError):
        return f"A file could not be read or written ({error.strerror}). Check the disk."
    if isinstance(error, ModelError):
        reveals_setup = error.fault in ("unconfigured", "auth", "billing")
    else:
        reveals_setup = not isinstance(error, BudgetSpent)
    return NOT_SET_UP if reveals_setup and not to_owner else str(error)
