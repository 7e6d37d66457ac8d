import msgspec
import pytest

from clawtrio.config import accounts, load_config
from clawtrio.config.schema.models import ModelCost
from clawtrio.providers import catalog
from clawtrio.registry import CHANNELS
from tests.channels.toy.server import TOKEN, FakeToy
from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.support.cli import write_config
from tests.support.gateway import Gateway


def test_wrong_answers_are_caught_and_the_result_answers_its_owner(cli, home, model, telegram, bot):
    model.keys = {"right"}
    with Gateway(home, {"channels": {"telegram": {"apiRoot": telegram.url}}}).configure() as gateway:
        bot.dm(1001, "is anybody there?")
        server = ["server", model.url, "small"]
        channel = ["telegram", "1:wrong", "yes", bot.token, "John Doe", "listen", "yes"]
        said = cli("onboard", answers=["banana", *server, "wrong", *server, "right", *channel, "user"]).out
        for caught in (
            "Answer with a name",
            "local/small answers",
            "Try again?",
            "no telegram id",
            "(1001) wrote",
        ):
            assert caught in said
        assert bot.token not in said
        assert "--user restart clawtrio.service" in (home / "calls").read_text()

        gateway.configure = lambda: None
        gateway.start()
        assert "is anybody there?" in bot.wait_for_texts(1001)[0]


@pytest.mark.parametrize(
    ("answers", "written"),
    [(["anthropic", "", "claude-haiku-4-5"], "anthropic/claude-haiku-4-5"), (["keep", "yes"], None)],
)
def test_a_key_from_the_shell_is_checked_and_stored_for_the_service(
    cli, monkeypatch, model, answers, written
):
    at_home = msgspec.structs.replace(catalog.PROVIDERS["anthropic"], base_url=model.url)
    monkeypatch.setitem(catalog.PROVIDERS, "anthropic", at_home)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-api-canary")
    assert "canary" not in cli("onboard", answers=[*answers, "skip", "no"]).out

    monkeypatch.delenv("ANTHROPIC_API_KEY")
    config = load_config()
    assert [request.key for request in model.requests] == [config.environment["ANTHROPIC_API_KEY"]]
    assert config.agents.defaults.model.primary == written
    assert config.session.dm_scope is None


def test_finished_steps_outlast_an_interruption(cli, model):
    cli("onboard", answers=["server", model.url, "small", "", "telegram"], status=1)
    assert load_config().agents.defaults.model.primary == "local/small"
    assert load_config().models.providers["local"].models[0].cost == ModelCost(), "a local server is free"
    assert accounts(load_config(), "telegram") == {}


def test_discord(cli, home):
    with FakeDiscord() as discord:
        write_config(home, {"channels": {"discord": {"apiRoot": discord.api_root}}})
        token = discord.add_bot("home").token
        cli("onboard", answers=["skip", "discord", "wrong", "y", token, "<@900000000000000123>", "no"])
    account = accounts(load_config(), "discord")["default"]
    assert (account.token, account.allow_from) == (token, ("900000000000000123",))


def test_whoever_is_given_becomes_the_owner_and_a_second_run_keeps_them(cli, home):
    write_config(home, {"channels": {"telegram": {"allowFrom": [1002]}}})
    cli("onboard", answers=["skip", "whatsapp", "no", "+15550100001", "no", "no"])
    assert "The owner is whatsapp:+15550100001, as given during setup" in cli("people").out
    again = cli("onboard", answers=["skip", "whatsapp", "second", "no", "+15550100002", "no", "no"]).out
    assert "clawtrio people link whatsapp:+15550100001 whatsapp:+15550100002" in again
    assert "The owner is whatsapp:+15550100001" in cli("people").out


def test_a_new_channel_brings_its_own_questions(cli, monkeypatch):
    monkeypatch.setitem(CHANNELS, "toy", "tests.channels.toy.spec:TOY")
    with FakeToy() as toy:
        said = cli("onboard", answers=["skip", "toy", "", toy.url, TOKEN, "1001", "~Tester", "no"]).out
    assert "This needs an answer" in said and "no toy id: give a name after ~" in said
    account = accounts(load_config(), "toy")["default"]
    assert (account.server, account.token, account.allow_from) == (toy.url, TOKEN, ("~tester",))


def test_slack(cli, home):
    with FakeSlack() as slack:
        app = slack.add_app()
        write_config(home, {"channels": {"slack": {"apiRoot": f"{slack.url}/api"}}})
        tokens = [app.bot_token, "xapp-wrong", "y", app.bot_token, app.app_token]
        cli("onboard", answers=["skip", "slack", *tokens, "u012ab3cd", "no"])
    account = accounts(load_config(), "slack")["default"]
    assert (account.app_token, account.allow_from) == (app.app_token, ("U012AB3CD",))


@pytest.mark.parametrize(
    ("answers", "expected"),
    [(["yes"], (True, ())), (["no", "+1 (555) 010-0001"], (False, ("+15550100001",)))],
)
def test_whatsapp(cli, answers, expected):
    assert "channels login" in cli("onboard", answers=["skip", "whatsapp", *answers, "no", "no"]).out
    account = accounts(load_config(), "whatsapp")["default"]
    assert (account.self_chat_mode, account.allow_from) == expected
