"""Long polling. Telegram forgets an update once a poll's offset passes it, so we commit first.

A crash before the commit leaves the page with Telegram. A crash after it leaves the page with both,
and the cursor, `<bot id>:<last update id>`, tells the next start which updates to pass over.

The cursor never becomes an offset. After a quiet week Telegram starts its ids again at random, and
an old offset would confirm, unseen, every new update below it.
"""

import logging
from typing import NoReturn

import trio

from clawtrio.channels.telegram.api import ApiError, BotApi
from clawtrio.channels.telegram.inbound import to_inbound
from clawtrio.channels.telegram.upgrades import Upgrades
from clawtrio.channels.telegram.wire import Message, Update, User
from clawtrio.jsonio import decoder
from clawtrio.ports import Ingress

log = logging.getLogger(__name__)

POLL_SECONDS = 30
_PAGE = 100
_LEAST_SECONDS_BETWEEN_EMPTY_POLLS = 1
# While messages come several at a time, a nearby server would be asked, and the disk synced, for each few.
_LEAST_SECONDS_BETWEEN_BUSY_POLLS = 0.03

_decode_message = decoder(Message | None)


async def poll(api: BotApi, bot: User, account_id: str, ingress: Ingress) -> NoReturn:
    committed = _committed_ids(await ingress.cursor(), bot)
    upgrades = Upgrades(api, ingress)
    updates = await _first_page(api)
    ingress.connected()
    asked_at = trio.current_time()
    while True:
        if fresh := [update for update in updates if update.update_id not in committed]:
            page = [message for update in fresh if (message := _read(update, account_id))]
            await upgrades.report(page)
            messages = [inbound for message in page if (inbound := to_inbound(message, bot, account_id))]
            await ingress.accept(messages, f"{bot.id}:{updates[-1].update_id}")
        if 1 < len(updates) < _PAGE:
            await trio.sleep_until(asked_at + _LEAST_SECONDS_BETWEEN_BUSY_POLLS)
        asked_at = trio.current_time()
        updates = await _page(api, updates[-1].update_id + 1 if updates else 0, POLL_SECONDS)
        if not updates:  # A relay that ignores `timeout` must not make us spin.
            await trio.sleep_until(asked_at + _LEAST_SECONDS_BETWEEN_EMPTY_POLLS)


def _committed_ids(cursor: str | None, bot: User) -> range:
    """The ids that Telegram may offer again: never more than the last page."""
    owner, _, last = (cursor or "").partition(":")
    return range(int(last) - _PAGE + 1, int(last) + 1) if owner == str(bot.id) else range(0)


async def _first_page(api: BotApi) -> list[Update]:
    try:
        return await _page(api, 0, 0)
    except ApiError as error:
        if error.code != 409 or "deleteWebhook" not in str(error):
            raise
    log.warning("Removing this bot's Telegram webhook, which blocks polling; waiting messages are kept")
    await api.call("deleteWebhook", {"drop_pending_updates": False}, bool)
    return await _page(api, 0, 0)


async def _page(api: BotApi, offset: int, seconds: int) -> list[Update]:
    """Offset 0 asks for the oldest unconfirmed update and confirms nothing."""
    params = {"offset": offset, "limit": _PAGE, "timeout": seconds, "allowed_updates": ["message"]}
    try:
        return await api.call("getUpdates", params, list[Update], long_poll=seconds)
    except ApiError as error:
        if error.code != 409:
            raise
        reason = f"another program polls this bot token; stop it or give it a bot of its own ({error})"
        raise ApiError(reason, error.code) from None


def _read(update: Update, account_id: str) -> Message | None:
    try:
        message: Message | None = _decode_message(update.message)
    except ValueError as error:
        log.warning("telegram/%s: cannot read update %d: %s", account_id, update.update_id, error)
        return None
    return message
