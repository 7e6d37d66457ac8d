"""`setup.*`: the wizard's steps through the API, in a gateway that starts with no config."""

import json
import re

import pytest

from clawtrio import installation
from clawtrio.config import load_config
from clawtrio.errors import UserError
from clawtrio.gateway import setup_dialogue
from clawtrio.gateway.setup_dialogue import SetupDialogues
from clawtrio.wizard.extras import require_extra
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.support.cli import write_config
from tests.support.gateway import Gateway, wait_until

KEY, WRONG_KEY = "sk-right-canary", "sk-wrong-canary"


def call(api, method, **params):
    return api.call(f"setup.{method}", params)


def settled(api):
    """The dialogue, once it asks something or has ended."""
    dialogue = call(api, "wait")["dialogue"]
    while dialogue["step"] and dialogue["step"]["kind"] == "wait":
        dialogue = call(api, "wait", revision=dialogue["revision"])["dialogue"]
    return dialogue


def answer(api, *values):
    for value in values:
        call(api, "answer", stepId=settled(api)["step"]["id"], value=value)
    return settled(api)


def problems(dialogue):
    return " ".join(note["text"] for note in dialogue["notes"] if note["isProblem"])


def test_from_an_empty_home_to_an_answered_message(tmp_path):
    with (
        FakeModel(lambda asked: "Noted.") as model,
        FakeTelegram() as telegram,
        Gateway(tmp_path, {}) as gateway,
    ):
        model.keys, bot, file = {KEY}, telegram.add_bot("home_bot"), gateway.state / "clawdbot.json"
        gateway.configure, gateway.arguments = lambda: None, ["--port", str(gateway.port)]
        with gateway.start().api() as api, gateway.api() as second_tab:
            status = call(api, "status")
            assert (status["model"], status["accounts"], status["opensFirst"]) == (None, [], True)

            call(api, "start", topic="model")
            assert "under way" in api.refusal("setup.start", {"topic": "account"}).message
            first = settled(api)["step"]["id"]
            assert "one of" in api.refusal("setup.answer", {"stepId": first, "value": "banana"}).message
            assert "cannot be used" in problems(answer(api, "server", "ftp://somewhere"))
            assert (
                "answered already" in api.refusal("setup.answer", {"stepId": first, "value": "skip"}).message
            )
            assert call(second_tab, "start", topic="model")["dialogue"] == settled(api)
            address = f" '{model.url.removeprefix('http://')}' "
            assert "no space" in problems(answer(second_tab, address, "small", "sk two"))
            assert "401" in problems(answer(api, WRONG_KEY)) and not file.exists()
            assert answer(api, "server", address, "small", f' "{KEY}"\n')["state"] == "saved"
            status = call(api, "status")
            assert (status["model"]["ref"], status["opensFirst"]) == ("local/small", True)
            assert "cost" not in file.read_text(), "a server that needs a key may charge"

            # Only the config can point the adapter at the fake.
            section = f'// Ours.\n  channels: {{ telegram: {{ apiRoot: "{telegram.url}" }} }},'
            before = write_config(tmp_path, file.read_text().replace("{", "{\n  " + section, 1)).read_text()
            call(api, "start", topic="account")
            refused = answer(api, "telegram", "1:wrong-canary")
            assert problems(refused) and refused["step"]["prompt"] == "Try again?"
            call(api, "answer", stepId=answer(api, "yes", bot.token)["step"]["id"], value="listen")
            assert call(api, "close", id=refused["id"])["dialogue"]["state"] == "unchanged"
            assert file.read_text() == before and call(api, "status")["owner"] is None

            call(api, "start", topic="account")
            bot.dm(4242, "let me in")
            assert "(4242) wrote" in answer(api, "telegram", bot.token, "")["step"]["prompt"]
            assert "not let in" in problems(answer(api, "no"))
            bot.dm(1001, "is anybody there?")
            assert "(1001) wrote" in answer(api, "listen")["step"]["prompt"]
            done = answer(api, "yes")
            assert done["state"] == "saved" and "telegram:1001 is the owner" in str(done["notes"])

            # The owner is also asked about the stranger.
            assert "Noted." in bot.wait_for_texts(1001, 2)
            assert re.search(r"code: \w{8}", bot.wait_for_texts(4242)[0])
            assert "let me in" not in str([request.body for request in model.requests])
            status = call(api, "status")
            assert [(each["name"], each["isConnected"]) for each in status["accounts"]] == [
                ("Telegram · default", True)
            ]
            assert status["owner"] and not status["opensFirst"] and not status["pointer"]
            assert call(api, "close", id=done["id"])["dialogue"] is None

            with gateway.api(scopes=["operator.write"]) as lesser:
                for method in ("status", "start", "wait", "answer", "close"):
                    assert "missing scope" in lesser.refusal(f"setup.{method}").message
            # A question that is open must not hold up the gateway's stop.
            call(api, "start", topic="model")
            assert settled(api)["step"]["options"][0]["value"] == "keep"
            assert gateway.stop() == 0
        seen = json.dumps([api.frames, second_tab.frames]) + gateway.log
        assert "canary" not in seen and bot.token not in seen and "Traceback" not in seen
        assert "// Ours." in file.read_text() and file.stat().st_mode & 0o077 == 0
        assert load_config(file, environ={"HOME": str(tmp_path)}).models.providers["local"].api_key == KEY


async def run_steps(nursery, steps, *answers):
    """Give each answer in turn, and return the dialogue as it then asks or ends."""
    dialogues, left = SetupDialogues(None, nursery), list(answers)
    dialogues.start("Test", steps)
    while (progress := dialogues.progress).step:
        if progress.step.kind == "wait" or not left:
            await dialogues.wait(progress.revision)
        else:
            dialogues.answer(progress.step.id, left.pop(0))
    assert not left
    return progress


@pytest.mark.limit("API: A question on the Setup page")
async def test_a_question_that_nobody_answers_ends_the_dialogue(nursery, monkeypatch):
    assert setup_dialogue.ANSWER_SECONDS == 15 * 60
    monkeypatch.setattr(setup_dialogue, "ANSWER_SECONDS", 0)
    went_on = []
    ended = await run_steps(nursery, lambda dialogue: went_on.append(dialogue.confirm("Well?", True)))
    assert ended.state == "unchanged" and "No answer came" in ended.notes[-1].text and not went_on


@pytest.mark.parametrize("error", [UserError, ValueError])
async def test_an_error_that_repeats_a_key_does_not_give_it_away(nursery, caplog, error):
    def steps(dialogue):
        for number in range(50):
            dialogue.say(str(number))
        raise error("Refused: " + dialogue.ask("Key", str, secret=True))

    ended = await run_steps(nursery, steps, KEY)
    assert ended.state == "failed" and len(ended.notes) == setup_dialogue.MAX_NOTES
    assert KEY not in str(ended) + caplog.text


async def test_a_sign_in_takes_only_its_own_address(nursery):
    def steps(dialogue):
        dialogue.say(dialogue.wait("", lambda: dialogue.pasted_address("https://a.example", str.isdigit)))

    assert (await run_steps(nursery, steps, "other", "42")).notes[0].text == "42"


@pytest.mark.parametrize(
    ("method", "answers", "status", "told"),
    [
        ("clone", ["yes"], 0, "Installed."),
        ("pip", ["yes"], 1, "Installing failed (ERROR: no space). Install it with"),
        ("clone", ["no"], None, "-m pip install -e 'here[embedded]'"),
        ("docker", [], None, "CLAWTRIO_EXTRAS=embedded"),
    ],
)
async def test_a_missing_extra_is_installed_or_its_command_is_given(
    nursery, tmp_path, monkeypatch, method, answers, status, told
):
    script = f'#!/bin/sh\n(echo "$@"; env) > "$0.ran"\necho ERROR: no space\necho hint\nexit {status}\n'
    (python := tmp_path / "python").write_text(script)
    python.chmod(0o700)
    for name, value in {"ANTHROPIC_API_KEY": KEY, "GH_TOKEN": KEY, "CMAKE_ARGS": "-DFAST=1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(
        installation, "current", lambda: installation.Installation(method, str(python), "here")
    )
    monkeypatch.setattr(
        installation, "extra_requirements", lambda extra: ["msgspec>=0.1", "absent-package>=1"]
    )

    ended = await run_steps(nursery, lambda dialogue: require_extra(dialogue, "embedded", "It"), *answers)

    assert told in ended.notes[0].text
    ran = [file.read_text() for file in tmp_path.glob("*.ran")]
    assert [each.splitlines()[0] for each in ran] == ["-m pip install msgspec>=0.1 absent-package>=1"] * (
        status is not None
    )
    assert KEY not in "".join(ran)
    assert all("CMAKE_ARGS=-DFAST=1" in each for each in ran)


def test_the_first_approval_is_warned_of_and_a_change_of_owner_is_told(tmp_path):
    with FakeTelegram() as telegram:
        bot, office = telegram.add_bot("home_bot"), telegram.add_bot("office_bot")
        config = {"channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token}}}
        with Gateway(tmp_path, config) as gateway, gateway.start().api() as api:
            bot.dm({"id": 1001, "is_bot": False, "first_name": "First"}, "hello")
            code = re.search(r"code: (\w{8})", bot.wait_for_texts(1001)[0])[1]
            assert "becomes the owner" in api.call("pairing.list")["warning"]
            assert api.call("pairing.approve", {"channel": "telegram", "code": code})["name"] == "First"
            assert "warning" not in api.call("pairing.list")

            call(api, "start", topic="account")
            done = answer(api, "telegram", "office", office.token, "1002")
            assert "is the owner now, and First is a member" in str(done["notes"])
            api.call("people.forget", {"person": "First"})
            assert "First" not in (gateway.state / "people.json").read_text()


def test_a_revoked_token_is_replaced_and_the_account_keeps_its_settings(tmp_path):
    with FakeModel(lambda asked: "Noted.") as model, FakeTelegram() as telegram:
        bot, office = telegram.add_bot("home_bot"), telegram.add_bot("office_bot")
        (revoked := tmp_path / "token").write_text("1:revoked")
        section = {"apiRoot": telegram.url, "tokenFile": str(revoked), "allowFrom": [1001]}
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "channels": {"telegram": {**section, "accounts": {"office": {"botToken": office.token}}}},
        }
        with Gateway(tmp_path, config) as gateway, gateway.start().api() as api:

            def replaceable():
                return [
                    each["accountId"] for each in call(api, "status")["accounts"] if each["mayReplaceToken"]
                ]

            wait_until(lambda: replaceable() == ["default"])
            working = {"topic": "token", "channel": "telegram", "accountId": "office"}
            assert "does not connect" in api.refusal("setup.start", working).message
            call(api, "start", **{**working, "accountId": "default"})
            assert problems(answer(api, "2:also-wrong"))
            assert answer(api, "yes", bot.token)["state"] == "saved"
            bot.dm(1001, "hello")
            wait_until(lambda: "Noted." in bot.texts(1001))
            assert not replaceable()

            assert call(api, "status", timezone="no/where")["offeredTimezone"] is None
            assert "is no time zone" in api.refusal("setup.timezone", {"timezone": "no/where"}).message
