"""The accounts to run on each channel, with the channel's values merged under their own."""

import os
from collections.abc import Mapping
from typing import Any, Literal, overload

import msgspec

from clawtrio.config.decode import Decoder
from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.schema.channels import (
    Account,
    DiscordAccount,
    SlackAccount,
    TelegramAccount,
    WhatsAppAccount,
)
from clawtrio.config.schema.root import Config
from clawtrio.config.tree import Node, Report, spell, to_node
from clawtrio.config.variables import unset_variable

DEFAULT_ACCOUNT = "default"


class _Kind(msgspec.Struct, frozen=True):
    struct: type[Account]
    # The keys that say which bot or phone an account is, each with the variable that may stand in.
    logins: Mapping[str, str | None]
    defaults: Mapping[str, Any] = {}


_KINDS = {
    "whatsapp": _Kind(WhatsAppAccount, {"authDir": None}),
    "telegram": _Kind(TelegramAccount, {"botToken": "TELEGRAM_BOT_TOKEN", "tokenFile": None}),
    "discord": _Kind(DiscordAccount, {"token": "DISCORD_BOT_TOKEN"}, {"retry": {"minDelayMs": 500}}),
    "slack": _Kind(SlackAccount, {"botToken": "SLACK_BOT_TOKEN", "appToken": "SLACK_APP_TOKEN"}),
}
LOGIN_VARIABLES = tuple(name for kind in _KINDS.values() for name in kind.logins.values() if name)
# An account's map of chats replaces the channel's: merging would admit chats that it did not list.
_REPLACED_WHOLE = ("groups", "guilds", "channels")
_DM_KEYS = {"policy": "dmPolicy", "allowFrom": "allowFrom"}


@overload
def accounts(config: Config, channel: Literal["whatsapp"]) -> dict[str, WhatsAppAccount]: ...
@overload
def accounts(config: Config, channel: Literal["telegram"]) -> dict[str, TelegramAccount]: ...
@overload
def accounts(config: Config, channel: Literal["discord"]) -> dict[str, DiscordAccount]: ...
@overload
def accounts(config: Config, channel: Literal["slack"]) -> dict[str, SlackAccount]: ...
@overload
def accounts(config: Config, channel: str) -> Mapping[str, Account]: ...
def accounts(config: Config, channel: str) -> Mapping[str, Account]:
    """The channel's enabled accounts by id. Pass a token, `token_file` or `auth_dir` through `required`."""
    return dict(config.merged_accounts.get(channel, {}))


def merge_accounts(config: Config, root: Node, report: Report) -> dict[str, dict[str, Account]]:
    """Merges the tree, not the Structs, because only the tree shows which keys an account set."""
    return {channel: _Merger(config, root, channel, report).merge() for channel in _KINDS}


class _Merger:
    def __init__(self, config: Config, root: Node, channel: str, report: Report) -> None:
        self._config = config
        self._channel = channel
        self._kind = _KINDS[channel]
        self._report = report
        self._path: KeyPath = ("channels", channel)
        self._written = root.nearest(self._path) is not root.nearest(("channels",))
        self._section = root.nearest(self._path) if self._written else root.holding({})
        self._bindings = [b for b in config.bindings if b.match.channel.strip().lower() == channel]
        self._undecidable = [
            (binding, marker)
            for binding in config.bindings
            if (marker := binding.unset_part)
            and (binding.match.channel.strip().lower() == channel or unset_variable(binding.match.channel))
        ]
        self._logins = self._kind.logins
        self._fields = {field: key for field, key in _encoded_names(self._kind.struct) if key in self._logins}

    def merge(self) -> dict[str, Account]:
        if not getattr(self._config.channels, self._channel).enabled:
            return {}
        shared = _overlay(self._defaults(), self._with_dm_keys_lifted(self._section, self._path))
        merged = {}
        owners: dict[tuple[str, str], str] = {}
        for account_id, (own, path) in self._declared().items():
            account = self._account(account_id, shared, own, path)
            if account.enabled:
                self._check(account, own, path, owners)
                merged[account_id] = self._held_back(account_id, account)
        return merged

    def _defaults(self) -> Node:
        values = {**self._kind.defaults, "groupPolicy": self._config.channels.defaults.group_policy}
        if (history_limit := self._config.messages.group_chat.history_limit) is not None:
            values["historyLimit"] = history_limit
        return to_node(values, self._section.source)

    def _declared(self) -> dict[str, tuple[Node, KeyPath]]:
        listed = self._section.child("accounts")
        declared: dict[str, tuple[Node, KeyPath]] = {}
        for written_id, node in listed.value.items() if listed else ():
            account_id, path = written_id.strip(), (*self._path, "accounts", written_id)
            if account_id in ("", ".", "..", "*") or "/" in account_id or not account_id.isprintable():
                self._report.error(node, path, "cannot be an account's id. Use letters, digits, - and _.")
            elif account_id in declared:
                self._report.error(node, path, "differs from another account's id only by spaces.")
            elif node.value is not None:
                declared[account_id] = (node, path)
        if DEFAULT_ACCOUNT not in declared and self._implies_default(has_accounts=bool(declared)):
            return {DEFAULT_ACCOUNT: (self._section.holding({}), self._path), **declared}
        return declared

    def _implies_default(self, has_accounts: bool) -> bool:
        if has_accounts:
            section = getattr(self._config.channels, self._channel)
            return any(getattr(section, field) for field in self._fields)
        if self._channel == "whatsapp":
            return self._written or bool(self._bindings)
        return self._written or any(map(self._variable, self._logins))

    def _variable(self, key: str) -> str | None:
        return self._config.environment.get(self._logins[key] or "", "").strip() or None

    def _account(self, account_id: str, shared: Node, own: Node, path: KeyPath) -> Account:
        is_default = account_id == DEFAULT_ACCOUNT
        private = {"accounts"} if is_default else {"accounts", "name", *self._logins}
        if own.child("tokenFile") or own.child("botToken"):
            private |= {"tokenFile", "botToken"}
        inherited = shared.holding({key: node for key, node in shared.value.items() if key not in private})
        tree = _overlay(inherited, self._with_dm_keys_lifted(own, path))
        # The first pass has reported on each of these nodes already.
        decoder = Decoder(Report(), self._config.environment, self._config.paths.home)
        account = decoder.section(self._kind.struct, tree, path)
        filled: dict[str, Any] = {}
        if is_default and not tree.child("tokenFile"):
            filled = {
                field: getattr(account, field) or self._variable(k) for field, k in self._fields.items()
            }
        if isinstance(account, WhatsAppAccount):
            usual = self._config.paths.credentials_dir / "whatsapp" / account_id
            filled["auth_dir"] = account.auth_dir or str(usual)
        else:
            filled["api_root"] = getattr(account, "api_root", "").rstrip("/")
        if isinstance(account, DiscordAccount | SlackAccount):
            if not account.dm.enabled:
                filled["dm_policy"] = "disabled"
            # Another bot reads a message as it was first sent, so it would get only a draft's first words.
            if account.allow_bots and not tree.child("streamMode"):
                filled["stream_mode"] = "off"
        return msgspec.structs.replace(account, **filled)

    def _with_dm_keys_lifted(self, node: Node, path: KeyPath) -> Node:
        dm = node.child("dm") if self._channel in ("discord", "slack") else None
        lifted = dict(node.value)
        for inner, outer in _DM_KEYS.items():
            if dm and (nested := dm.child(inner)):
                if (flat := node.child(outer)) and flat.plain() != nested.plain():
                    self._report.error(
                        nested, (*path, "dm", inner), f"contradicts {outer}. Keep one of them."
                    )
                lifted[outer] = nested
        return node.holding(lifted)

    def _check(self, account: Account, own: Node, path: KeyPath, owners: dict[tuple[str, str], str]) -> None:
        if account.dm_policy == "open" and "*" not in account.allow_from:
            message = 'the DM policy "open" lets anyone write. Confirm that with "*" in allowFrom.'
            self._report.error(own.nearest(("dmPolicy",)), path, message)
        for field, key in self._fields.items():
            login = getattr(account, field)
            if not login or unset_variable(login):
                continue
            identity = os.path.realpath(login) if key in ("authDir", "tokenFile") else login
            owner = owners.setdefault((key, identity), spell(path))
            if owner != spell(path):
                message = f"is the same as that of {owner}. Give each account its own, or remove one."
                self._report.error(own.nearest((key,)), (*path, key), message)

    def _held_back(self, account_id: str, account: Account) -> Account:
        """A binding with an unset variable would send its chats to another agent, so the account waits.

        Its login takes the binding's marker: starting it then fails, naming the variable.
        """
        for binding, marker in self._undecidable:
            bound = (binding.match.account_id or "").strip() or DEFAULT_ACCOUNT
            if bound in ("*", account_id) or unset_variable(bound):
                return msgspec.structs.replace(account, **dict.fromkeys(self._fields, marker))
        return account


def _encoded_names(struct: type[Account]) -> list[tuple[str, str]]:
    return list(zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True))


def _overlay(under: Node, over: Node) -> Node:
    merged = dict(under.value)
    for key, node in over.value.items():
        below = under.child(key)
        if below and isinstance(below.value, dict) and isinstance(node.value, dict):
            merged[key] = node if key in _REPLACED_WHOLE else _overlay(below, node)
        elif node.value is not None:
            merged[key] = node
    return over.holding(merged)
