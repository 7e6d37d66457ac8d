"""`clawtrio doctor --live`. `tests/channels/contract/test_live_check.py` runs it on every channel."""

import base64
import json

import pytest
import trio

from clawtrio.config import config_from_dict
from clawtrio.live_check import accounts, models
from clawtrio.live_check.privacy import Privacy
from clawtrio.messages import Address
from clawtrio.net.http import HttpClient
from clawtrio.runtime.queue.outbox_worker import DirectSender
from clawtrio.runtime.snapshot import Snapshot
from tests.fakes.model import Error, FakeModel, Reply
from tests.fakes.providers import pass_the_check
from tests.fakes.telegram import user
from tests.support.gateway import Gateway

OWNER = 471100815


@pytest.fixture
def model():
    with FakeModel(pass_the_check) as server:
        yield server


@pytest.fixture
def bot(telegram):
    bot = telegram.add_bot("home_bot")
    bot.join(OWNER)
    return bot


@pytest.fixture
def gateway(model, telegram, bot, tmp_path):
    account = {"botToken": bot.token, "allowFrom": [OWNER]}
    config = {
        "models": {"providers": {"fake": model.provider(key="plainmodelkey", models=("small", "spare"))}},
        "agents": {"defaults": {"model": "fake/small"}},
        "channels": {"telegram": {"apiRoot": telegram.url, "accounts": {"kitchen": account}}},
    }
    with Gateway(tmp_path, config) as stopped:
        yield stopped.configure()


def statuses(report):
    return {t["subject"]: [(s["name"], s["status"]) for s in t["steps"]] for t in report["trials"]}


def test_each_model_is_tried_once_and_an_account_without_the_owner_is_left_alone(gateway, model, telegram):
    other = telegram.add_bot("other_bot")
    chain = {"primary": "fake/small", "fallbacks": ["fake/spare", "nowhere/x"]}
    gateway.configure(
        agents={"defaults": {"model": chain}, "list": [{"id": "main"}, {"id": "second"}]},
        channels={"telegram": {"accounts": {"shop": {"botToken": other.token}}}},
    )
    done = gateway.cli("doctor", "--live")

    assert [asked.model for asked in model.requests] == ["small", "small", "spare", "spare"]
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["telegram/shop", "send", "skipped"] in rows and not other.calls
    assert "channels.telegram.accounts.[hidden].allowFrom" in done.stdout
    assert [row[:3] for row in rows].count(["nowhere/x", "settings", "failed"]) == done.returncode == 1
    assert f"model fake/spare, API openai-completions, host {model.url[7:]}" in done.stdout
    assert "Passed: 8. Failed: 1. Skipped: 3." in done.stdout
    assert f"account telegram 1, API telegram, host {telegram.url[7:]}" in done.stdout


def test_a_failed_message_does_not_wait_and_waiting_replies_are_not_sent(gateway, bot):
    gateway.start().wait_for_log("is connected")
    bot.fail("sendMessage", 502)
    done = gateway.cli("doctor", "--live", "--json")
    assert statuses(json.loads(done.stdout))["telegram 1"] == [("connect", "passed"), ("send", "failed")]

    # The outbox keeps a chat's order, so a test message that had stayed there would come first.
    bot.fail("sendMessage", 429, retry_after=600)
    bot.dm(user(OWNER, "Tester"), text="/whoami")
    gateway.wait_for_log("waits 600")
    assert "An earlier reply to this chat is still waiting" in gateway.cli("doctor", "--live").stdout
    assert "test message" not in gateway.cli("queue", "list", "--json").stdout and not bot.shown(OWNER)

    gateway.stop()
    assert gateway.cli("doctor", "--live").returncode == 0
    assert [shown.file is None for shown in bot.shown(OWNER)] == [True, False]


@pytest.mark.parametrize("is_running", [False, True])
def test_the_report_holds_nothing_private_that_a_server_echoes(gateway, model, bot, is_running):
    login = base64.b64encode(b"porter:open sesame").decode()
    known = ["plainmodelkey", bot.token.partition(":")[2], "porter", "open sesame", login, str(OWNER)]
    known += ["Zebulon", "Quagmire", "kitchen", gateway.home.name]
    unknown = ["555 010 9999", "visitor@example.org", "@visitor:example.org", "U0AB12CD3", "a1" * 12]
    echo = f"Refused {' and '.join([*known[:-1], str(gateway.home), *unknown])}"
    gateway.env["HTTPS_PROXY"] = f"http://porter:open%20sesame@{model.url[7:]}"
    gateway.configure(people={"Zebulon Quagmire": {"role": "owner", "ids": [f"telegram:{OWNER}"]}})
    if is_running:
        gateway.start().wait_for_log("is connected")
    model.respond = lambda asked: Error(400, echo)
    bot.fail("sendMessage", 403, echo)

    done = gateway.cli("doctor", "--live", *(["--json"] if is_running else []))

    report = done.stdout.split("```")[0 if is_running else 1] + done.stderr
    assert [each for each in known + unknown if each in report] == []
    assert done.returncode == 1 and report.count("Refused") == 2 and "HTTP 400" in report


@pytest.mark.parametrize("is_running", [False, True])
def test_a_refused_token_fails_the_first_step(gateway, is_running):
    gateway.configure(channels={"telegram": {"accounts": {"kitchen": {"botToken": "1:wrong"}}}})
    if is_running:
        gateway.start()
    done = gateway.cli("doctor", "--live")
    assert done.returncode == 1 and "kitchen, connect: Telegram does not accept the bot token" in done.stdout


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("No @zebulon_k:example.org here", "No [hidden] here"),
        ("http://a:b@proxy.example.org/x?key=c", "http://[hidden]@proxy.example.org/x?[hidden]"),
        (
            "m/large-2026-01-01-preview: HTTP 429, code 50007",
            "m/large-2026-01-01-preview: HTTP 429, code 50007",
        ),
    ],
)
async def test_an_id_is_hidden_whole_and_a_models_name_is_kept(tmp_path, said, kept):
    config = config_from_dict({"agents": {"list": [{"id": "zebulon"}]}}, environ={"HOME": str(tmp_path)})
    async with HttpClient() as http:
        assert Privacy(Snapshot(config, http)).note(said, "m/large-2026-01-01-preview") == kept


class Silent:
    async def send(self, message):
        await trio.sleep_forever()


async def test_a_silent_service_ends_its_step(autojump_clock):
    async def connected():
        return DirectSender(Silent())

    steps = []
    for connect in (trio.sleep_forever, connected):
        await (trial := accounts.AccountTrial(Address("toy", "default", "1"))).run(connect)
        steps += [(step.name, step.status, step.seconds) for step in trial.steps]
    assert steps == [("connect", "failed", 45), ("connect", "passed", 0), ("send", "failed", 45)]


async def test_the_models_of_a_slow_server_share_a_deadline(model, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "SERVER_SECONDS", 0.2)
    model.respond = lambda asked: Reply("Late.", delay=1)
    config = config_from_dict(
        {"models": {"providers": {"fake": model.provider()}}}, environ={"HOME": str(tmp_path)}
    )
    async with HttpClient() as http:
        (trial,) = await models.try_models(Snapshot(config, http))
    assert [(step.status, "ran out of time" in step.note) for step in trial.steps] == [("failed", True)]
