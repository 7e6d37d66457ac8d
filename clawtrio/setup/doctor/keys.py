"""Missing keys, tokens and variables."""

import os
from collections.abc import Iterator

from clawtrio.channels import open_channel
from clawtrio.channels.whatsapp.folder import AuthFolder
from clawtrio.config import Config, TelegramAccount, WhatsAppAccount
from clawtrio.config.editing.edit import Draft
from clawtrio.config.variables import variables_in
from clawtrio.errors import UserError
from clawtrio.net.http import HttpClient
from clawtrio.ports import ModelError
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.setup.doctor.finding import Finding


async def on_models(snapshot: Snapshot) -> list[Finding]:
    found = []
    for agent in snapshot.agents.values():
        for fallback in (None, *agent.fallbacks):
            try:
                await snapshot.models.for_agent(agent.id, fallback, alone=True)
            except ModelError as error:
                what = f"the fallback {fallback}" if fallback else "its model"
                message = f"Agent {agent.id} cannot use {what}. {error}"
                found.append(Finding("warning" if fallback else "error", "Keys", message))
    return found


def on_accounts(snapshot: Snapshot, http: HttpClient) -> Iterator[Finding]:
    for (channel, account_id), account in snapshot.accounts.items():
        try:
            open_channel(snapshot.config, channel, account_id, http, ())
            if isinstance(account, TelegramAccount) and not os.access(account.token_file or "/", os.R_OK):
                raise UserError(f"its tokenFile {account.token_file} cannot be read. Put the token there.")
            if isinstance(account, WhatsAppAccount):
                folder = AuthFolder(account_id, account.auth_dir or "")
                if not folder.link():
                    raise UserError(f"it is not linked to a phone. Run {folder.command('login')}.")
        except (UserError, OSError) as error:
            yield Finding("error", "Keys", f"{channel}/{account_id} cannot start: {error}")


def on_variables(config: Config) -> Iterator[Finding]:
    for name in dict.fromkeys(variables_in(repr(Draft().values))):
        if not config.environment.get(name, "").strip():
            dotenv = config.paths.state_dir / ".env"
            yield Finding("warning", "Keys", f"The config uses {name}, which is not set. Set it in {dotenv}.")
