"""The wizards' questions about a chat account and its owner."""

import re
from functools import partial

import trio

from clawtrio.access.senders import canonical_id
from clawtrio.cli.output import print_text
from clawtrio.cli.prompts import ask, choose, confirm
from clawtrio.config import Config, accounts
from clawtrio.config.channel_accounts import DEFAULT_ACCOUNT
from clawtrio.config.editing.edit import Draft
from clawtrio.config.editing.spans import KeyPath
from clawtrio.errors import UserError
from clawtrio.setup.agents import Target
from clawtrio.setup.probe import LISTEN_SECONDS, probe

_CHANNELS = {
    "telegram": "a bot; the quickest to set up",
    "whatsapp": "a phone number, linked with a QR code",
    "discord": "a bot",
    "slack": "an app in Socket Mode",
}
_TOKENS = {
    "telegram": {"botToken": "Bot token, from /newbot at @BotFather"},
    "discord": {"token": "Bot token, from the Bot page of the Developer Portal"},
    "slack": {"botToken": "Bot token (xoxb-...)", "appToken": "App-level token (xapp-...)"},
    "whatsapp": {},
}
_OWNER_IDS = {
    "telegram": (r"\d+|@\w{4,}", "a number, or @username"),
    "discord": (r"\d{15,22}", "the long number from Copy User ID"),
    "slack": (r"[UW][A-Z0-9]{2,}", "the member ID in your profile, such as U012AB3CD"),
    "whatsapp": (r"\+[1-9]\d{6,14}", "with its country code, such as +15550100001"),
}


def add_account(draft: Draft, suggested_id: str, *, skip_first: bool = False) -> Target | None:
    """Put a working account and its owner into the draft. Once that is saved, call `link`."""
    skip = {"skip": "no new account"}
    channel = choose("Channel", skip | _CHANNELS if skip_first else _CHANNELS | skip)
    if channel == "skip":
        return None
    config = draft.check()
    account_id = DEFAULT_ACCOUNT
    if is_set_up(config, channel):
        account_id = ask("A name for this account", partial(_account_id, config, channel), suggested_id)
    path: KeyPath = ("channels", channel)
    if account_id != DEFAULT_ACCOUNT or draft.get((*path, "accounts")):
        path += ("accounts", account_id)

    before = draft.values
    while True:
        tokens = {key: ask(question, _token, secret=True) for key, question in _TOKENS[channel].items()}
        draft.set(path, (draft.get(path) or {}) | tokens)
        try:
            _keep_default(draft, config, channel)
            if account_id not in accounts(draft.check(), channel):
                raise UserError(f"channels.{channel} is switched off. Remove its enabled: false first.")
            if tokens:
                trio.run(probe, draft.check(), channel, account_id)
                print("  Connected.")
            break
        except UserError as error:
            print_text(f"  {error}")
            draft.become(before)
            if not tokens or not confirm("Try again?", default=True):
                return None
    _add_owner(draft, (channel, account_id), path)
    return channel, account_id


def link(account: Target) -> None:
    if account[0] == "whatsapp" and confirm("Link the number now?", default=True):
        from clawtrio.cli.main import main

        if main(["channels", "login", "--channel", "whatsapp", "--account", account[1]]) == 0:
            return
    if account[0] == "whatsapp":
        print_text(f"Link it later with: clawtrio channels login --account {account[1]}")


def is_set_up(config: Config, channel: str) -> bool:
    running = dict(accounts(config, channel))
    default = running.pop(DEFAULT_ACCOUNT, None)
    logins = ("bot_token", "token", "token_file", "auth_dir")
    return bool(running) or any(getattr(default, login, None) for login in logins)


def _keep_default(draft: Draft, before: Config, channel: str) -> None:
    """An account that only a variable or a bare section implied would end once others are listed."""
    if DEFAULT_ACCOUNT in accounts(before, channel).keys() - accounts(draft.check(), channel).keys():
        draft.set(("channels", channel, "accounts", DEFAULT_ACCOUNT), {})


def _account_id(config: Config, channel: str, text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name := text.lower()):
        raise UserError("Use letters, digits, - and _.")
    if name in map(str.lower, (*accounts(config, channel), *getattr(config.channels, channel).accounts)):
        raise UserError(f"{channel} has an account {name} already. Choose another name.")
    return name


def _token(text: str) -> str:
    if not (token := text.strip("\"'")):
        raise UserError("Paste the token. It is not shown as you type.")
    return token


def _add_owner(draft: Draft, account: Target, path: KeyPath) -> None:
    channel = account[0]
    pattern, form = _OWNER_IDS[channel]
    if channel == "whatsapp" and confirm("Is the number to link your personal one?", default=False):
        draft.set((*path, "selfChatMode"), True)
        print("  The agent answers in your chat with yourself, and writes to none of your contacts.")
        return

    def owner(text: str) -> str | None:
        if text.lower() == "skip":
            return None
        if text.lower() == "listen" and channel != "whatsapp":
            return _listen(draft.check(), account)
        if not re.fullmatch(pattern, sender_id := canonical_id(channel, text)):
            raise UserError(f"That is no {channel} id: give {form}, or answer skip.")
        return sender_id

    if channel == "whatsapp":
        sender_id = ask("Owner: your own number, or skip", owner)
    else:
        sender_id = ask(
            f"Owner: your {channel} id, listen to learn it from a message, or skip", owner, "listen"
        )
    if sender_id is None:
        print("  Whoever writes gets a code, which you approve with 'clawtrio pairing approve'.")
        return
    # Clawdbot knows only the nested form on these two.
    nested = channel in ("discord", "slack") and draft.get((*path, "allowFrom")) is None
    path += ("dm", "allowFrom") if nested else ("allowFrom",)
    if sender_id not in map(str, listed := draft.get(path) or []):
        draft.set(path, [*listed, sender_id])


def _listen(config: Config, account: Target) -> str:
    print(f"  Send the bot a direct message within {LISTEN_SECONDS // 60} minutes.", flush=True)
    sender = trio.run(probe, config, *account, True)
    if sender is None:
        raise UserError("No direct message came, or one from a group came first. Type the id, or skip.")
    if not confirm(f"  {sender.name or sender.username} ({sender.id}) wrote. Is that you?", default=False):
        raise UserError("Type your id instead, or skip.")
    return canonical_id(account[0], sender.id)
