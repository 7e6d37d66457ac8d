"""`people`: who is in the household."""

from clawtrio.config.schema.base import Section, Trimmed
from clawtrio.config.schema.budget import Caps
from clawtrio.person import Role


class PersonEntry(Section, frozen=True, kw_only=True):
    # Unset, it is "member", or "owner" for whoever is the owner anyway.
    role: Role | None = None
    ids: tuple[Trimmed, ...] = ()
    timezone: Trimmed | None = None
    # Groups and servers that count as this person's direct chat, as `<channel>:<id>`.
    groups: tuple[Trimmed, ...] = ()
    # Counted over all agents. Each key takes the place of the same one under `budget.perSender`.
    budget: Caps = Caps()
