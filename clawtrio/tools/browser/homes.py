"""Which browser a turn gets: its profile, and how far it may reach."""

from pathlib import Path

from msgspec.structs import replace

from clawtrio.config.schema.browser import Browser
from clawtrio.person import OWNER, Role, Seat
from clawtrio.tools.sharing import may_use
from clawtrio.tools.tool import Context


def profile_of(context: Context) -> Path:
    """One for each agent and home. Sandboxed sessions are less trusted, so they do not share its logins."""
    caller, suffix = context.caller, ".sandboxed" if context.place.sandboxed else ""
    if store := caller.seat.store:
        return store / f"browser{suffix}"
    return context.config.paths.state_dir / "browser" / "agents" / f"{caller.agent_id}{suffix}"


def lowest_role(seat: Seat) -> Role:
    """Among those who use this home's browser. In a group, the next speaker finds the same tabs and cache."""
    is_own = seat.home in (OWNER, seat.asker, seat.person and seat.person.home)
    return seat.role if is_own else "guest"


def settings_for(settings: Browser, seat: Seat) -> Browser:
    """The settings, less what is not shared with this home."""
    if settings.cdp_url:
        # Those with whom it is not shared cannot use it at all, and it keeps no profile.
        return settings if may_use(seat.role, settings.shared_with) else replace(settings, enabled=False)
    if (role := lowest_role(seat)) != "owner":
        settings = replace(settings, allow_files=False)
    if may_use(role, settings.shared_with):
        return settings
    return replace(settings, allow_hosts=(), allow_private_network=False, proxy_port=0)
