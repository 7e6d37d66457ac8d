"""The chat services, one folder each.

Every command imports this package with the config, for each channel's `spec.py`. So it imports no Trio,
and an adapter is imported only when an account needs it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from clawtrio.config import Config, required
from clawtrio.config.channel_type import channel_type
from clawtrio.config.schema.channels import ChannelCommands
from clawtrio.errors import UserError
from clawtrio.messages import TextLimits
from clawtrio.net.proxies import Proxy, parse_proxy
from clawtrio.registry import CHANNELS, load

if TYPE_CHECKING:
    from clawtrio.net.http import HttpClient
    from clawtrio.ports import Channel


class OpenAccount(Protocol):
    """The function that `ChannelType.adapter` names."""

    def __call__(
        self, config: Config, account_id: str, http: "HttpClient", commands: Sequence[tuple[str, str]]
    ) -> "Channel":
        """Does no I/O. Raises UserError if a setting that the account needs is missing or malformed.

        `http` already uses the account's proxy. An adapter that dials by other means asks `http.proxy_for`.
        """


def open_channel(
    config: Config, channel: str, account_id: str, http: "HttpClient", commands: Sequence[tuple[str, str]]
) -> "Channel":
    """Does no I/O. `commands` is the service's own command menu, as names and descriptions."""
    if channel not in CHANNELS:
        raise UserError(f"The channel {channel!r} is not supported. Use {', '.join(CHANNELS)}.")
    if account_id not in channel_type(channel).accounts(config):
        raise UserError(f"There is no account {account_id!r}. Add it under channels.{channel}.accounts.")
    if proxy := own_proxy(config, channel, account_id):
        http = http.through(proxy)
    open_account: OpenAccount = load(channel_type(channel).adapter)
    return open_account(config, account_id, http, commands)


def own_proxy(config: Config, channel: str, account_id: str) -> Proxy | None:
    """The account's `proxy`, also if it is switched off or not yet in the config. Raises UserError."""
    kind = channel_type(channel)
    account = kind.accounts(config).get(account_id) or kind.declared_accounts(config).get(account_id)
    url = required(kind.section(config).proxy if account is None or account.proxy is None else account.proxy)
    try:
        return parse_proxy(url, f"{kind.config_path(config, account_id)}.proxy") if url else None
    except ValueError as error:
        raise UserError(f"{error}.") from None


def has_command_menu(config: Config, own: ChannelCommands) -> bool:
    """Whether the service's own menu lists the commands. The account's setting outranks the general one."""
    return bool(config.commands.native if own.native is None else own.native)


def text_limits(config: Config, channel: str, account_id: str) -> TextLimits:
    """An account that is no longer configured takes its channel's settings."""
    kind = channel_type(channel)
    if channel not in CHANNELS:
        return TextLimits(kind.max_text_length)
    return kind.text_limits(kind.accounts(config).get(account_id) or kind.section(config))
