"""A member's own link, from the wire: each method and each event gives only what is theirs."""

import json
import threading
import uuid

import pytest

from clawtrio.gateway.methods.runs import MAX_WAITING_OF_A_MEMBER
from clawtrio.gateway.methods.table import MEMBER_METHODS, SCOPES, load
from clawtrio.protocol import ApiError
from tests.fakes.model import Call, Error, FakeModel, Reply
from tests.gateway.kit import download, turn, upload
from tests.support.api import Api
from tests.support.gateway import Gateway, wait_until

PEOPLE = {
    "first": {"role": "owner", "ids": ["telegram:1001"]},
    "second": {"ids": ["telegram:1002"]},
    "third": {"ids": ["telegram:1003"]},
}
OWN = "agent:main:telegram:dm:1002"
OF_OTHERS = (
    "agent:main:main:thread:1",
    "agent:main:telegram:dm:1003",
    "telegram:dm:1003",
    "AGENT:MAIN:TELEGRAM:DM:1003 ",
    "agent:main:telegram:dm:10021",
    "agent:main:telegram:group:-100",
    "agent:main:cron:1",
    "agent:private:main",
    "agent:private:telegram:dm:1002",
    "global",
)


@pytest.fixture(scope="module")
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model, telegram, bot):
    config = {
        "models": {"providers": {"fake": model.provider()}},
        "agents": {"defaults": {"model": "fake/small"}, "list": [{"id": "main"}, {"id": "private"}]},
        "people": PEOPLE,
        "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token}},
    }
    with Gateway(tmp_path_factory.mktemp("home"), config) as running:
        yield running.start()
    assert "Traceback" not in running.log


def browser(gateway, auth, name=None):
    client = {"id": "clawtrio-dashboard", "version": "1", "platform": "x", "mode": "ui"}
    client["instanceId"] = name or uuid.uuid4().hex
    api = Api(gateway.port)
    try:
        return api.login(
            "", client=client, auth=auth, scopes=["operator.admin"], caps=["tool-events", "chat-view"]
        )
    except ApiError:
        api.socket.close()
        raise


def signed_in(gateway, person, name=None, **auth):
    with gateway.api() as owner:
        code = owner.call("dashboard.code", {"person": person})["code"]
    return browser(gateway, {"password": code, **auth}, name)


def chat(api, text, key="main"):
    params = {"sessionKey": key, "message": text, "idempotencyKey": uuid.uuid4().hex}
    wait_until(lambda: api.call("chat.send", params)["status"] in ("ok", "error"))
    return json.dumps(view(api, key)["items"][-1])


def view(api, key="main"):
    return api.call("chat.view", {"sessionKey": key})


def everything_shown(api):
    """What all of a member's pages load."""
    listed = [api.call(each) for each in ("conversations.list", "notes.list", "reminders.list")]
    found = [api.call(each, {"search": "canary"}) for each in ("conversations.list", "notes.list")]
    chats = [view(api, each["key"]) for each in listed[0]["conversations"]]
    return json.dumps([listed, found, chats, view(api)])


def patch(owner, **sections):
    owner.call("config.patch", {"raw": json.dumps(sections), "baseHash": owner.call("config.get")["hash"]})


def test_every_other_method_is_refused(gateway):
    with signed_in(gateway, "second") as member:
        assert member.hello["auth"]["scopes"] == ["member"]
        assert member.hello["snapshot"]["health"] == {} and "stateDir" not in member.hello["snapshot"]
        for method in SCOPES.keys() - MEMBER_METHODS:
            assert "only your own" in member.refusal(method).message, method
        assert [each["id"] for each in member.call("agents.list")["agents"]] == ["main"]
        token = member.hello["auth"]["deviceToken"]
    assert gateway.http("GET", "/metrics", headers={"Authorization": f"Bearer {token}"}).status in (401, 404)
    with Api(gateway.port) as plain, pytest.raises(ApiError, match="unauthorized"):
        plain.login(token)


def test_no_open_method_takes_anothers_session(gateway):
    others = {"sessionId": "s", "message": "hi", "idempotencyKey": "k", "id": "i", "name": "n", "size": 1}
    tried = []
    with signed_in(gateway, "second") as member:
        for method in MEMBER_METHODS:
            fields = load(method).params.__struct_encode_fields__
            for name in {"sessionKey", "key"}.intersection(fields):
                tried.append(method)
                for key in OF_OTHERS:
                    params = {name: key, **{each: others[each] for each in others if each in fields}}
                    assert "This link" in member.refusal(method, params).message, (method, key)
    assert "chat.send" in tried


def test_a_member_chats_with_their_own_role_and_hears_of_nobody_else(gateway, model):
    with (
        gateway.api() as owner,
        signed_in(gateway, "second") as second,
        signed_in(gateway, "third") as third,
    ):
        model.script(Reply(calls=[Call("write", {"path": "MEMORY.md", "content": "canary"})]), "canary")
        chat(owner, "canary")
        chat(third, "canary of the third")
        owner.call(
            "cron.add", {"name": "canary", "schedule": {"everyMs": 3_600_000}, "payload": {"text": "x"}}
        )

        notes = gateway.home / "clawd/MEMORY.md"
        assert notes.read_text() == "canary"
        model.script(Reply(calls=[Call("read", {"path": str(notes)})]))
        chat(second, "read it")
        assert "Only an owner" in chat(second, "/pair")

        assert "You are second (member)" in chat(second, "/whoami")
        for other in (owner, third):
            other.call("notes.add", {"text": "canary"})
            other.call("reminders.add", {"text": "canary", "when": "in 2 hours"})
        third.call("sessions.reset", {"key": "main"})

        assert "canary" not in json.dumps(model.requests[-1].body)
        assert "canary" in everything_shown(third) and "canary" not in everything_shown(second)
        assert "canary" not in json.dumps(second.frames)
        events = [frame for frame in second.frames[2:] if frame["type"] == "event"]
        assert {frame["payload"].get("sessionKey", OWN) for frame in events} == {OWN}
        assert {frame["event"] for frame in events} - {"tick"} == {"chat.changed"}
        assert "read it" not in json.dumps(owner.call("chat.history", {"sessionKey": "main"}))


def test_a_run_id_of_someone_else_tells_and_blocks_nothing(gateway):
    params = {"sessionKey": "main", "message": "hi", "idempotencyKey": "1"}
    with gateway.api() as owner, signed_in(gateway, "second") as member:
        assert member.call("chat.send", params)["status"] == "started"
        assert owner.call("chat.send", params)["status"] == "started"
        assert member.call("chat.send", params)["status"] != "started"


def test_a_repeated_message_does_not_tell_a_member_why_it_failed(gateway, model):
    params = {"sessionKey": "main", "message": "hi", "idempotencyKey": "failing"}
    with signed_in(gateway, "second") as member:
        model.script(Error(400, "canary"))
        wait_until(lambda: member.call("chat.send", params)["status"] == "error")
        assert "tell my owner" in member.call("chat.send", params)["error"]
        assert "canary" not in json.dumps([view(member), member.frames])


def test_a_link_gives_no_more_than_a_chat_app_does(gateway, model):
    with gateway.api() as owner, signed_in(gateway, "second") as member:
        for more in ({"deliver": True}, {"timeoutMs": 10**9}):
            params = {"sessionKey": "main", "message": "hi", "idempotencyKey": "more", **more}
            assert "cannot set" in member.refusal("chat.send", params).message
        chat(member, "words of the second")
        patch(owner, commands={"allowFrom": {"telegram": [1001]}})
        try:
            chat(member, "/model list")
            assert "/model list" in model.requests[-1].user_text
            with signed_in(gateway, "first") as owners_link:
                assert "The model is" in chat(owners_link, "/model list")
                model.script(Reply(calls=[Call("sessions_history", {"sessionKey": OWN})]))
                chat(owners_link, "read theirs")
                assert "words of the second" not in json.dumps(model.requests[-1].body)
        finally:
            patch(owner, commands={"allowFrom": None})


@pytest.mark.limit("API: A member's waiting messages")
def test_a_member_cannot_flood_the_queue(gateway, model):
    def refusal_after(count, key_of):
        for number in range(count + 1):
            params = {"sessionKey": key_of(number), "message": "hi", "idempotencyKey": uuid.uuid4().hex}
            if number == count:
                return member.refusal("chat.send", params).message
            member.call("chat.send", params)

    def thread(number):
        return f"agent:main:telegram:dm:1009:thread:{number}"

    held, respond = threading.Event(), model.respond
    with gateway.api() as owner:
        owner.call("people.add", {"name": "flood", "ids": ["telegram:1009"]})
        model.respond = lambda asked: Reply("Late.", hold=held)
        try:
            with signed_in(gateway, "flood") as member:
                assert "in this chat" in refusal_after(MAX_WAITING_OF_A_MEMBER, lambda _: "main")
                assert "of your chats" in refusal_after(199, thread)
            owner.call("people.remove", {"person": "flood"})
        finally:
            model.respond = respond
            held.set()


def test_another_link_takes_a_browser_over(gateway):
    with signed_in(gateway, None, "tablet") as owners:
        token = owners.hello["auth"]["deviceToken"]
        with signed_in(gateway, "second", "tablet", token=token) as member:
            assert member.hello["member"] == {"name": "second"}
            assert owners.closed()[0] == 1008
    with pytest.raises(ApiError, match="signed out"):
        browser(gateway, {"token": token}, "tablet")
    with signed_in(gateway, None, "tablet") as again:
        assert "member" not in again.hello and again.call("people.list")


@pytest.mark.parametrize("method", ["people.remove", "dashboard.revoke"])
def test_links_and_browsers_end_and_do_not_return_with_the_person(gateway, method):
    person = {"name": f"guest {method}", "ids": [f"telegram:{2000 + len(method)}"]}
    with gateway.api() as owner:
        owner.call("people.add", person)
        unused = owner.call("dashboard.code", {"person": person["name"]})["code"]
        with signed_in(gateway, person["name"], method) as member:
            assert all(person["ids"][0] in ids for ids in owner.call("dashboard.links").values())
            owner.call(method, {"person": person["name"]})
            assert member.closed()[0] == 1008
        if method == "people.remove":
            owner.call("people.add", person)
    for auth in ({"token": member.hello["auth"]["deviceToken"]}, {"password": unused}):
        with pytest.raises(ApiError):
            browser(gateway, auth, method)


def test_someone_taken_out_of_the_config_by_hand_is_refused_at_once(gateway):
    with gateway.api() as owner:
        owner.call("people.add", {"name": "fourth", "ids": ["telegram:1004"]})
        with signed_in(gateway, "fourth", "fourth") as member:
            patch(owner, people={"fourth": None})
            assert "no longer" in member.refusal("chat.view", {"sessionKey": "main"}).message
    with pytest.raises(ApiError, match="no longer"):
        browser(gateway, {"token": member.hello["auth"]["deviceToken"]}, "fourth")


def test_a_shared_main_session_is_not_a_members(gateway):
    with gateway.api() as owner, signed_in(gateway, "second") as member:
        chat(owner, "canary")
        patch(owner, session={"dmScope": "main"})
        try:
            for key in ("main", "agent:main:main"):
                assert "canary" not in json.dumps(view(member, key))
        finally:
            patch(owner, session={"dmScope": None})


def test_a_members_files_are_in_their_own_folder_and_they_get_no_others(gateway, model):
    with signed_in(gateway, "second") as api, gateway.api() as owner:
        of_owner = upload(owner, "main", "diary.txt", b"private")
        turn(owner, "Keep it", files=[of_owner])
        diary = gateway.state / "media/main/inbound" / of_owner["id"]
        own = upload(api, "main", "list.txt", b"milk")
        stored = gateway.state / "agents/main/homes/telegram_1002/inbound" / own["id"]
        model.script(f"MEDIA:{stored}\nMEDIA:{diary}")
        params = {"sessionKey": "main", "message": "", "idempotencyKey": uuid.uuid4().hex, "files": [own]}
        api.call("chat.send", params)
        wait_until(lambda: "files" in api.call("chat.send", params))
        given, refused = api.call("chat.send", params)["files"]
        assert download(api, "main", given) == stored.read_bytes() == b"milk"
        assert "id" not in refused and "Cannot attach" in refused["problem"]
        theirs = {"sessionKey": "main", "id": of_owner["id"]}
        assert "no longer kept" in api.refusal("chat.download", theirs).message
        for method, more in (("download", {}), ("upload.remove", {}), ("upload", {"name": "a", "size": 1})):
            params = {**theirs, **more, "sessionKey": OF_OTHERS[1]}
            assert "only your own" in api.refusal(f"chat.{method}", params).message


def test_what_the_owner_makes_in_the_browser_never_passes_to_a_member(tmp_path, model, telegram):
    agents = ["main", "by-command"]
    settings = {
        "models": {"providers": {"fake": model.provider()}},
        "agents": {"defaults": {"model": "fake/small"}, "list": [{"id": each} for each in agents]},
        "channels": {"telegram": {"apiRoot": telegram.url, "botToken": telegram.add_bot("late_bot").token}},
    }
    with Gateway(tmp_path, settings) as gateway, gateway.start().api() as owner:

        def holders():
            return json.loads((gateway.state / "people.json").read_text())["holders"].keys()

        reminder = owner.call("reminders.add", {"text": "canary", "when": "every day at 9"})
        assert holders() == {"main"}
        chat(owner, "/think", "agent:by-command:main")
        assert holders() == set(agents)
        thread = owner.call("chat.open", {"new": True})["sessionKey"]
        chat(owner, "canary", thread)
        owner.call("people.add", {"name": "second", "ids": ["telegram:1002"], "role": "member"})
        with signed_in(gateway, "second") as member:
            assert "canary" not in everything_shown(member)
            owner.call("people.add", {"name": "first", "ids": ["telegram:1001"], "role": "owner"})
            assert [each["holds"] for each in owner.call("people.list")["people"]] == [agents, []]

            # Handing an agent over gives away no conversation, reminder or waiting context.
            hold = {"person": "second", "agentId": "main"}
            model.script(Reply("canary", hold=(go_on := threading.Event())))
            asked = len(model.requests)
            owner.call("chat.send", {"sessionKey": "main", "message": "canary", "idempotencyKey": "held"})
            wait_until(lambda: model.requests[asked:])
            assert "under way" in owner.refusal("people.hold", hold).message
            go_on.set()
            owner.call("agent.wait", {"runId": "held"})
            owner.call("system-event", {"text": "canary in waiting"})
            owner.call("people.hold", hold)
            chat(member, "hello")
            assert "canary" not in model.requests[-1].all_text
            model.script(Reply(calls=[Call("remember", {"fact": "canary"})]))
            chat(owner, "remember it", thread)
            own = owner.call("chat.open")["sessionKey"]
            assert own == "agent:main:telegram:dm:1001"
            owner.call("reminders.run", {"id": reminder["id"]})
            wait_until(lambda: "canary" in json.dumps([view(owner), view(owner, own)]))
            chat(owner, "anything new?", own)
            assert "canary in waiting" in model.requests[-1].all_text
            assert "only your own" in member.refusal("chat.view", {"sessionKey": thread}).message
            model.script(Reply(calls=[Call("sessions_history", {"sessionKey": thread})]))
            chat(member, "read it")
            chat(member, "a new chat", member.call("chat.open", {"new": True})["sessionKey"])
            shown = everything_shown(member)
            assert "a new chat" in shown and "canary" not in shown

        # Forgetting a holder takes their conversations, and not those of whoever held the agent before.
        chat(owner, "/new")
        owner.call("people.forget", {"person": "second"})
        left = [each.read_text() for each in gateway.state.glob("agents/main/sessions/*.jsonl")]
        of_main = "".join(each for each in left if '"sessionKey":"agent:main:main"' in each)
        assert "canary" in of_main and '"hello' not in of_main


def test_an_owner_with_no_id_shares_no_chat_or_folder_with_a_member(tmp_path, model, telegram):
    bot = telegram.add_bot("first_member_bot")
    settings = {
        "models": {"providers": {"fake": model.provider()}},
        "agents": {"defaults": {"model": "fake/small"}, "list": [{"id": "main"}, {"id": "theirs"}]},
        "people": {"second": {"ids": ["telegram:1002", "telegram:1003"]}},
        "bindings": [
            {"agentId": "theirs", "match": {"channel": "telegram", "peer": {"kind": "dm", "id": "1003"}}}
        ],
        "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token}},
    }
    with Gateway(tmp_path, settings) as gateway, gateway.start().api() as owner:
        assert owner.call("people.list")["people"][0]["holds"] == ["theirs"]
        for agent_id in ("main", "theirs"):
            model.script(Reply(calls=[Call("remember", {"fact": "canary"})]))
            chat(owner, "canary", owner.call("chat.open", {"agentId": agent_id})["sessionKey"])
        assert gateway.cli("agent", "--agent", "theirs", "-m", "canary").returncode == 0
        for chat_id in (1002, 1003):
            bot.dm(chat_id, "hello")
            bot.wait_for_texts(chat_id)
            assert "canary" not in model.requests[-1].all_text

        owner.call("people.add", {"name": "first", "ids": ["telegram:1001"], "role": "owner"})
        found = owner.call("memory.search", {"query": "canary", "agentId": "theirs"})["results"]
        assert {each["path"].rpartition(".")[2] for each in found} == {"md", "jsonl"}
