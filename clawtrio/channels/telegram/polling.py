"""Long polling. Telegram forgets an update once a poll's offset passes it, so we commit first.

A crash before the commit leaves the page with Telegram. A crash after it leaves the page with both,
and the cursor, `<bot id>@<ms>:<last update id>`, tells the next start which updates to pass over.

The cursor's time says when Telegram was last asked, to within an hour. Telegram deletes an update after
a day and never says so, so the owner is told of a longer gap. The time stands before the colon because
earlier releases need a number after it, and `clawtrio update` may go back to one.

The cursor never becomes an offset. After a quiet week Telegram starts its ids again at random, and
an old offset would confirm, unseen, every new update below it.

The backlog is a folder of updates that another program had confirmed and not answered, one in each file.
A file goes once its message is accepted. After a crash in between, the inbox knows the message by its id.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import trio

from clawtrio.channels.telegram.api import ApiError, BotApi
from clawtrio.channels.telegram.updates import Translator
from clawtrio.channels.telegram.upgrades import Upgrades
from clawtrio.channels.telegram.wire import Update, UpdateId, User
from clawtrio.clock import now_ms
from clawtrio.jsonio import decoder
from clawtrio.ports import Ingress

log = logging.getLogger(__name__)

POLL_SECONDS = 30
_PAGE = 100
_KINDS = [name for name in Update.__struct_fields__ if name != "update_id"]
_LEAST_SECONDS_BETWEEN_EMPTY_POLLS = 1
# While messages come several at a time, a nearby server would be asked, and the disk synced, for each few.
_LEAST_SECONDS_BETWEEN_BUSY_POLLS = 0.03
_TAP_ANSWER_SECONDS = 5
_HOUR_MS = 3_600_000
_KEPT_HOURS = 24

_decode_update = decoder(Update)
_decode_id = decoder(UpdateId)


async def poll(api: BotApi, bot: User, account_id: str, ingress: Ingress, backlog: Path) -> NoReturn:
    last_id, stored_ms = _read_cursor(await ingress.cursor(), bot)
    # Telegram may offer the last page again, and never more.
    committed = range(last_id - _PAGE + 1, last_id + 1) if last_id else range(0)
    upgrades = Upgrades(api, ingress)
    translator = Translator(api, bot, account_id, ingress)
    updates = await _first_page(api, account_id)
    ingress.connected()
    for file in await trio.to_thread.run_sync(lambda: sorted(backlog.glob("*.json"))):
        try:
            update = _decode_update(await trio.to_thread.run_sync(file.read_bytes))
        except ValueError as error:
            log.warning("telegram/%s: cannot read %s: %s", account_id, file, error)
            continue
        await ingress.accept(await translator.read(update))
        await trio.to_thread.run_sync(file.unlink)
    asked_at = trio.current_time()
    while True:
        now = now_ms()
        if stored_ms and (hours := (now - stored_ms) // _HOUR_MS) >= _KEPT_HOURS:
            reason = f"Telegram keeps them for {_KEPT_HOURS} hours, and I was away for about {hours}"
            await ingress.skipped(f"away/{stored_ms}", reason)
        if fresh := [update for update in updates if update.update_id not in committed]:
            messages = [message for update in fresh for message in await translator.read(update)]
            await upgrades.report(fresh, messages)
            last_id, stored_ms = updates[-1].update_id, now
            await ingress.accept(messages, f"{bot.id}@{now}:{last_id}")
            await _answer_taps(api, fresh)
        elif last_id and abs(now - stored_ms) > _HOUR_MS:
            stored_ms = now
            await ingress.accept([], f"{bot.id}@{now}:{last_id}")
        if 1 < len(updates) < _PAGE:
            await trio.sleep_until(asked_at + _LEAST_SECONDS_BETWEEN_BUSY_POLLS)
        asked_at = trio.current_time()
        updates = await _page(api, account_id, updates[-1].update_id + 1 if updates else 0, POLL_SECONDS)
        if not updates:  # A relay that ignores `timeout` must not make us spin.
            await trio.sleep_until(asked_at + _LEAST_SECONDS_BETWEEN_EMPTY_POLLS)


async def _answer_taps(api: BotApi, updates: Sequence[Update]) -> None:
    """Stop each tapped button's spinner. Telegram refuses a late answer, and the tap counts all the same."""
    if not (taps := [update.callback_query for update in updates if update.callback_query]):
        return
    with trio.move_on_after(_TAP_ANSWER_SECONDS):
        for tap in taps:
            with suppress(ApiError):
                await api.call("answerCallbackQuery", {"callback_query_id": tap.id}, object)


def _read_cursor(cursor: str | None, bot: User) -> tuple[int, int]:
    """The last update's id and the time, each 0 if it is not known. An imported cursor has no time."""
    head, _, last_id = (cursor or "").partition(":")
    owner, _, stored_ms = head.partition("@")
    return (int(last_id), int(stored_ms or 0)) if owner == str(bot.id) else (0, 0)


async def _first_page(api: BotApi, account_id: str) -> list[Update]:
    try:
        return await _page(api, account_id, 0, 0)
    except ApiError as error:
        if error.code != 409 or "deleteWebhook" not in str(error):
            raise
    log.warning("Removing this bot's Telegram webhook, which blocks polling; waiting messages are kept")
    await api.call("deleteWebhook", {"drop_pending_updates": False}, bool)
    return await _page(api, account_id, 0, 0)


async def _page(api: BotApi, account_id: str, offset: int, seconds: int) -> list[Update]:
    """Offset 0 asks for the oldest unconfirmed update and confirms nothing."""
    params = {"offset": offset, "limit": _PAGE, "timeout": seconds, "allowed_updates": _KINDS}
    try:
        page = await api.call("getUpdates", params, list[msgspec.Raw], extra_seconds=seconds)
    except ApiError as error:
        if error.code != 409:
            raise
        reason = f"another program polls this bot token; stop it or give it a bot of its own ({error})"
        raise ApiError(reason, error.code) from None
    return [_read(update, account_id) for update in page]


def _read(update: msgspec.Raw, account_id: str) -> Update:
    """Updates are decoded one by one, so that one that we cannot read holds up no other."""
    try:
        known: Update = _decode_update(update)
    except ValueError as error:
        known = Update(_decode_id(update).update_id)
        log.warning("telegram/%s: cannot read update %d: %s", account_id, known.update_id, error)
    return known
