"""Whether a command may run on this node, by the node's own `exec-approvals.json` and `tools.exec`."""

import shlex
from typing import get_args

import trio

from clawtrio.config import Config, normalise_agent_id
from clawtrio.errors import UserError
from clawtrio.gateway.nodes.commands import NEEDS_APPROVAL
from clawtrio.gateway.nodes.wire import SystemRunParams
from clawtrio.tools.exec.allowlist import FILTERS, Allowlist
from clawtrio.tools.exec.approvals_file import ApprovalsFile, Ask, Security
from clawtrio.tools.exec.gate import INERT_VARIABLES
from clawtrio.tools.host import harmless_environment
from clawtrio.tools.policy import agent_tools


async def permitted(config: Config, file: ApprovalsFile, run: SystemRunParams, cwd: str) -> str:
    """The shell text to run. A refusal is a UserError, in the words that gateways look for."""
    agent_id = normalise_agent_id(run.agent_id or "main")
    own, common, rules = agent_tools(config, agent_id).exec, config.tools.exec, await file.rules_for(agent_id)
    # The strictest setting counts. A gateway can rewrite the file, but never the config.
    securities = {own.security or common.security, rules.security, run.security}
    security = next((each for each in get_args(Security) if each in securities), "allowlist")
    asks = {own.ask or common.ask, rules.ask}
    ask = next((each for each in reversed(get_args(Ask)) if each in asks), "on-miss")
    if security == "deny":
        raise UserError("SYSTEM_RUN_DISABLED: security=deny")

    text, review = run.raw_command or shlex.join(run.command), None
    if security == "allowlist" and INERT_VARIABLES.issuperset(run.env or ()):
        safe_bins = next(bins for bins in (own.safe_bins, common.safe_bins, FILTERS) if bins is not None)
        allowlist = Allowlist(rules.patterns, {name.strip() for name in safe_bins}, config.paths.home)
        review = await trio.to_thread.run_sync(allowlist.review, text, cwd, harmless_environment()["PATH"])
    passes = security == "full" or (review is not None and not review.unlisted)
    if passes and ask != "always":
        return review.command if review else text
    if ask == "off":
        raise UserError("SYSTEM_RUN_DENIED: allowlist miss")
    if not (run.approved or run.approval_decision):
        raise UserError(NEEDS_APPROVAL)
    if run.approval_decision == "allow-always" and review and review.unlisted:
        await file.allow(agent_id, review.unlisted)
    return text
