"""A household of an owner and two members, and a model that does as it is told."""

import json
from copy import deepcopy

from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat, do, obey

PEOPLE = {
    "First": {"role": "owner", "ids": ["telegram:1001"]},
    "Second": {"ids": ["telegram:1002", "telegram:2002"], "timezone": "Asia/Tokyo"},
    "Third": {"ids": ["telegram:1003"]},
}
GROUPS = {"telegram": {"groupPolicy": "open", "groups": {"*": {"requireMention": False}}}}


def start(gateway, bot, model, **sections):
    """Returns the chats of the three. Each has written, since a bot cannot write first."""
    model.respond = obey
    gateway.configure(people=deepcopy(PEOPLE)).start(**sections)
    chats = [Chat(bot, user) for user in (1001, 1002, 1003)]
    for chat in chats:
        chat.ask("hello")
    return chats


def use(chat, name, sender=1001, **arguments):
    """What a tool answers in that chat."""
    seen = len(chat.texts)
    chat.write(do(name, **arguments), sender=sender)
    results = wait_until(lambda: [text for text in chat.texts[seen:] if text.startswith(("{", "["))])
    return json.loads(results[0])


def arrives(chat, words):
    return wait_until(lambda: [text for text in chat.texts if words in text], what=repr(words))[0]


def request_with(model, words):
    return wait_until(lambda: [each for each in model.requests if words in each.user_text], what=words)[-1]
