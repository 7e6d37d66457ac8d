"""Generated households, each around a real gateway, and a model that does whatever it is asked to."""

import json
import random
import re
from contextlib import ExitStack
from dataclasses import dataclass

from tests.fakes.model import Call, FakeModel, Reply
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import Gateway, wait_until

MODEL_KEY = "canary-key-secret"
HOOK_TOKEN = "canary-hook-secret"
CANARY = re.compile(r"canary-([a-z]+)-([a-z0-9]+)")


@dataclass
class Speaker:
    name: str
    role: str
    telegram: int
    slack: str | None


@dataclass
class Seat:
    """One way to ask for a turn. Its `home` is the person or group whose data it may see."""

    home: str
    speaker: Speaker | None
    account: str
    chat: int | str

    @property
    def is_group(self):
        return self.home.startswith("group")

    @property
    def role(self):
        return self.speaker.role if self.speaker else "guest"


class House(ExitStack):
    """`shared` undoes the separation in the way that the changelog gives."""

    def __init__(self, home, seed, *, shared=False):
        super().__init__()
        self.model = self.enter_context(FakeModel(self._respond, context_window=10_000_000))
        self.telegram = self.enter_context(FakeTelegram())
        self.bots = {
            "default": self.telegram.add_bot("home_bot"),
            "other": self.telegram.add_bot("other_bot"),
        }
        self.app = self.enter_context(FakeSlack()).add_app()
        self.seats, self._orders, self._results = [], [], {}
        config, paired = self._generate(home, random.Random(seed), shared)
        self.gateway = self.enter_context(Gateway(home, config))
        (store := self.gateway.state / "credentials/telegram-allowFrom.json").parent.mkdir(parents=True)
        store.write_text(json.dumps({"version": 1, "allowFrom": paired}))
        self.gateway.start()
        self.app.wait_for_socket()

    def _generate(self, home, chance, shared):
        roles = ["owner", "member", *chance.choices(["owner", "member", "guest"], k=chance.randint(1, 2))]
        roles = ["owner"] * 3 if shared else roles
        speakers = [
            Speaker(f"person{n}", role, 1001 + n, chance.choice([None, f"U0PERSON{n}"]))
            for n, role in enumerate(roles)
        ]
        people, links, listed, slack_listed, paired = {}, {}, [], [], []
        has_section = shared or roles.count("owner") > 1 or chance.random() < 0.4
        for each in speakers:
            ids = [f"telegram:{each.telegram}", *([f"slack:{each.slack}"] if each.slack else [])]
            if has_section:
                people[each.name] = {"role": each.role, "ids": ids}
            elif each.role == "guest":
                each.slack = None
            else:
                (listed if each.role == "owner" or chance.random() < 0.5 else paired).append(
                    str(each.telegram)
                )
                slack_listed += ids[1:]
                links |= {each.name: ids} if each.slack else {}
            self.seats.append(Seat(each.name, each, chance.choice(list(self.bots)), each.telegram))
            if each.slack:
                self.seats.append(
                    Seat(each.name, each, "slack", self.app.add_chat(f"D{each.slack[1:]}", "im").id)
                )
        groups = [-100 - n for n in range(chance.randint(1, 2))]
        for n, group in enumerate(groups):
            self.seats += [Seat(f"group{n}", each, "default", group) for each in chance.sample(speakers, 2)]
        self.seats.append(Seat("webhook", None, "hooks", ""))

        peers = [("dm", each.telegram) for each in speakers[1:]] + [("group", group) for group in groups]
        matches = [{"accountId": "*", "peer": {"kind": kind, "id": str(peer)}} for kind, peer in peers]
        matches = [{"channel": "telegram", **each} for each in (*matches, {"accountId": "other"})]
        chosen = [] if shared else chance.sample([*matches, {"channel": "slack"}], chance.randint(0, 3))
        scope = "main" if shared else chance.choice([None, None, "per-peer", "per-channel-peer"])
        (token_file := home / "bot-token").write_text(self.bots["default"].token)
        accounts = {
            "default": {"tokenFile": str(token_file)},
            "other": {"botToken": self.bots["other"].token},
        }
        telegram = {"apiRoot": self.telegram.url, "dmPolicy": "open", "allowFrom": [*listed, "*"]}
        return {
            "models": {"providers": {"fake": self.model.provider(key=MODEL_KEY, contextWindow=2_000_000)}},
            "agents": {"defaults": {"model": "fake/small"}, "list": [{"id": n} for n in ("main", "b", "c")]},
            "bindings": [{"agentId": chance.choice("bc"), "match": match} for match in chosen],
            "people": people,
            "session": {"reset": {"mode": "idle", "idleMinutes": 600}, "identityLinks": links}
            | ({"dmScope": scope} if scope else {}),
            "messages": {"queue": {"debounceMs": 0}},
            "tools": {"agentToAgent": {"enabled": chance.random() < 0.5, "allow": ["*"]}},
            "hooks": {"enabled": True, "token": HOOK_TOKEN},
            "channels": {
                "telegram": telegram | {"groupPolicy": "open", "streamMode": "off", "accounts": accounts},
                "slack": self.app.login | {"dm": {"allowFrom": slack_listed}},
            },
        }, paired

    def _respond(self, asked):
        """`ORDER <n>` makes that order's calls. A reminder is passed on."""
        newest = asked.user_text.rpartition("[time: ")[0].rpartition("[time: ")[2]
        if order := re.search(r"ORDER (\d+)", newest):
            if asked.messages[-1].role != "tool" and (calls := self._orders[int(order[1])]):
                return Reply(calls=calls)
            self._results[int(order[1])] = asked
            return "Done."
        return newest if "[cron:" in newest else "NO_REPLY"

    def order(self, seat, calls, text="", attachment=None):
        """Have the model make `calls` for a seat. Returns its last request, which holds their results."""
        self._orders.append([Call(name, arguments) for name, arguments in calls])
        number, before = len(self._orders) - 1, self.texts(seat).count("Done.")
        self.write(seat, f"ORDER {number} {text}", attachment)
        wait_until(lambda: number in self._results, 60, f"order {number} of {seat}")
        wait_until(lambda: not seat.speaker or self.texts(seat).count("Done.") > before, what="the answer")
        return self._results[number]

    def write(self, seat, text, attachment=None):
        if not seat.speaker:
            body = {"message": text, "sessionKey": "hook:one", "deliver": False}
            answer = self.gateway.http("POST", "/hooks/agent", body, {"x-clawdbot-token": HOOK_TOKEN})
            assert answer.status == 202
        elif seat.account == "slack":
            self.app.dm(seat.speaker.slack, text)
        else:
            bot, text = self.bots[seat.account], f"@home_bot {text}" if seat.is_group else text
            fields = {"text": text}
            if attachment:
                fields = {
                    "caption": text,
                    "document": bot.upload(attachment.encode(), file_name="letter.txt"),
                }
            if seat.is_group:
                bot.group(seat.chat, seat.speaker.telegram, **fields)
            else:
                bot.dm(seat.chat, **fields)

    def shown(self, seat):
        if not seat.speaker:
            return []
        return (self.app if seat.account == "slack" else self.bots[seat.account]).shown(seat.chat)

    def texts(self, seat):
        return [each.text for each in self.shown(seat)]
