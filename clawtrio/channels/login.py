"""Linking an account by scanning a QR code, for the channels that have a `ChannelType.login`.

The commands and the API both come through here. A login works on the account's files, so a gateway may or
may not be running.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol

import msgspec

from clawtrio.config import Config
from clawtrio.config.channel_accounts import DEFAULT_ACCOUNT
from clawtrio.config.channel_type import ChannelType, channel_types
from clawtrio.errors import UserError
from clawtrio.registry import load


class LoginCode(msgspec.Struct, frozen=True):
    """A code for the person to scan or to type on their phone. Each replaces the one before."""

    kind: Literal["qr", "typed"]
    text: str
    # Where to enter it, as the start of a sentence: "On the phone, open ...".
    directions: str


class Unlinked(msgspec.Struct, frozen=True):
    was_linked: bool
    # The outcome, for the user.
    message: str


class Login(Protocol):
    """The link between one account and a phone."""

    def notice(self) -> str | None:
        """What to tell the user before linking. It may read files."""

    async def link(self, show: Callable[[LoginCode], Awaitable[None]], phone: str | None = None) -> str:
        """Pass each code to `show` until one is used, and return the id that the account now has.

        With `phone`, the code is one to type. Raises UserError. Cancel it to give up.
        """

    async def unlink(self) -> Unlinked:
        """Log out and erase the stored login. Raises UserError."""


class OpenLogin(Protocol):
    """The function or class that `ChannelType.login` names."""

    def __call__(self, config: Config, account_id: str) -> Login:
        """Does no I/O. The account may be switched off, or not be in the config yet."""


def login_channels() -> list[ChannelType[Any]]:
    """The channels that have a login. The first is meant where none is named."""
    return [each for each in channel_types() if each.login]


def login_channel(name: str | None) -> ChannelType[Any]:
    for channel in login_channels():
        if name is None or name.strip().lower() == channel.name:
            return channel
    names = " or ".join(each.name for each in login_channels())
    raise UserError(f"Only {names} has a login. The other channels take a token in the config.")


def choose_account(config: Config, channel: ChannelType[Any], given: str | None) -> str:
    """The id of the account that a person means. It may be one that the config does not have yet."""
    known = list(channel.declared_accounts(config) | channel.accounts(config))
    if given is None:
        if len(known) > 1 and DEFAULT_ACCOUNT not in known:
            raise UserError(f"Say which {channel.label} account with --account: {', '.join(known)}.")
        return known[0] if len(known) == 1 else DEFAULT_ACCOUNT
    if given in known:
        return given
    if same := next((name for name in known if name.lower() == given.lower()), None):
        return same
    if not re.fullmatch(r"[\w-]{1,64}", given):
        raise UserError(f"{given!r} cannot be an account's id. Use letters, digits, - and _.")
    return given


def open_login(config: Config, channel: ChannelType[Any], account_id: str) -> Login:
    assert channel.login
    opener: OpenLogin = load(channel.login)
    return opener(config, account_id)


def not_enabled(config: Config, channel: ChannelType[Any], account_id: str) -> str | None:
    """A warning, if the account would not run once it is linked."""
    if account_id in channel.accounts(config):
        return None
    return (
        f"{channel.name}/{account_id} will not run until the config has it, "
        f"enabled, under channels.{channel.name}.accounts.{account_id}."
    )
