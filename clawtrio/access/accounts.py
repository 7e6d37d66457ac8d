"""Finds the pairing stores that a command or an API call names."""

from clawtrio.access.pairing import Pairing
from clawtrio.config import CHANNELS, Config, accounts
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError


def pairing_stores(config: Config, channel: str | None, account_id: str | None) -> list[Pairing]:
    known = [
        Pairing(config.paths.credentials_dir, name, each)
        for name in ([channel] if channel else CHANNELS)
        for each in _account_ids(config, name)
    ]
    chosen = [store for store in known if account_id in (None, store.account_id)] or [
        store for store in known if store.account_id.lower() == str(account_id).lower()
    ]
    if not chosen:
        names = ", ".join(sorted({store.account_id for store in known}))
        raise UserError(f"There is no account '{account_id}'. The accounts are: {names}.")
    return chosen


def _account_ids(config: Config, channel: str) -> list[str]:
    """Includes disabled accounts, or enabling one would let a revoked sender back in."""
    declared = channel_type(channel).declared_accounts(config)
    # With the token in the gateway's environment only, this process may see no account at all.
    return list(dict.fromkeys([*accounts(config, channel), *declared])) or ["default"]
