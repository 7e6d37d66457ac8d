"""Who may use what the owner set up: MCP servers, skills' keys, nodes, and the browser's private reach."""

from clawtrio.config.schema.base import SharedWith
from clawtrio.person import Role


def may_use(role: Role, shared_with: SharedWith, *, of_own_agent: bool = False) -> bool:
    """`of_own_agent`: it is set under an agent that they hold."""
    if role == "member":
        return of_own_agent or shared_with != "owner"
    return role == "owner" or shared_with == "guests"


def users_of(shared_with: SharedWith, *, is_agents: bool = False) -> str:
    """Those whom `may_use` admits, for a listing."""
    if shared_with == "owner":
        return "owner and holder" if is_agents else "owner only"
    return "members" if shared_with == "members" else "members and guests"
