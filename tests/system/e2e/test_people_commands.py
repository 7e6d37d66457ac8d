"""`clawtrio people` and `pairing`, through the installed command, with a gateway and without one."""

import hashlib
import json
import re

import pytest

from clawtrio.runtime.inbound.welcome import WELCOME
from clawtrio.state_lock import own_state
from tests.fakes.model import Call, Reply
from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat, do, obey, query, wait_until_nothing_is_owed

FIRST, SECOND, THIRD = (f"telegram:{number}" for number in (1001, 1002, 1003))
CANARY, OTHERS = "canarybird", "otherword"
both_ways = pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])


@pytest.fixture(autouse=True)
def obedient(model):
    model.respond = obey


def files_with(gateway, word):
    """Every byte under the home, whatever its format."""
    files = (path for path in gateway.home.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(str(path.relative_to(gateway.home)) for path in files if word.encode() in path.read_bytes())


def roles(gateway):
    return {each["ids"][0]: each["role"] for each in gateway.cli_json("people", "list")["people"]}


def said_by(gateway, *arguments, status=0, **options):
    done = gateway.cli(*arguments, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def code_for(bot, user):
    return re.search(r"Pairing code: (\w+)", Chat(bot, user).ask("hello"))[1]


def leave_traces(gateway, bot, model, user, word):
    chat = Chat(bot, user)
    chat.ask(f"before the reset {word}")
    chat.ask("/new hello", replies=2)
    chat.ask(do("write", path="MEMORY.md", content=f"remember {word}"))
    chat.ask(do("write", path="USER.md", content=f"called {word}"))
    assert word in chat.ask(do("memory_search", query=word))
    chat.ask(do("sessions_spawn", task=f"think about {word}"), replies=2)
    chat.ask(do("cron", action="add", text=f"later {word}", every="2h"))
    chat.ask(do("cron", action="add", text=f"once {word}", at="1s"), replies=2)
    chat.ask(do("cron", action="add", text=f"task {word}", at="1s", task=True), replies=2)
    chat.ask("a file", document=bot.upload(word.encode(), file_name="note.txt", mime_type="text/plain"))
    wait_until_nothing_is_owed(gateway, bot)


@both_ways
def test_people_are_added_linked_and_given_roles(gateway, bot, running):
    gateway.start() if running else gateway.configure()
    assert "first id in allowFrom" in said_by(gateway, "people")
    said_by(gateway, "people", "add", "Third", THIRD, "--role", "guest", "--timezone", "Asia/Tokyo")
    said_by(gateway, "people", "link", "third", "whatsapp:+15550100003")
    said_by(gateway, "people", "link", "third", "--group", "telegram:-100")
    third = next(each for each in gateway.cli_json("people", "list")["people"] if each["name"] == "Third")
    assert third["ids"] == [THIRD, "whatsapp:+15550100003"]
    assert (third["groups"], third["timezone"]) == (["telegram:group:-100"], "Asia/Tokyo")
    if running:
        assert "heard" in Chat(bot, 1003).ask("hello")

    for command in (("role", FIRST, "member"), ("remove", FIRST), ("forget", FIRST, "--yes")):
        assert "left without one" in said_by(gateway, "people", *command, status=1)
    assert "not in the household" in said_by(gateway, "people", "remove", "telegram:9", status=1)
    assert "Nobody is called" in said_by(gateway, "people", "role", "nobody", "guest", status=1)
    assert "is Third's" in said_by(gateway, "people", "link", SECOND, THIRD, status=1)
    assert roles(gateway) == {FIRST: "owner", SECOND: "member", THIRD: "guest"}

    assert f"{FIRST} was an owner, and is now a member" in said_by(gateway, "people", "role", SECOND, "owner")
    assert roles(gateway) == {FIRST: "member", SECOND: "owner", THIRD: "guest"}
    assert "as the config says" in said_by(gateway, "people")
    assert "Nothing is changed" in said_by(gateway, "people", "hold", FIRST, "main", stdin="no\n", status=1)
    assert "They hold" in said_by(gateway, "people", "hold", FIRST, "main", "--yes")
    assert [each["ids"] for each in gateway.cli_json("people", "list")["people"] if each["holds"]] == [
        [FIRST]
    ]


def test_adding_an_owner_keeps_the_guessed_one_and_the_files_comments_and_variables(gateway):
    gateway.configure()
    gateway.env["ME"] = "1001"
    main, included = gateway.state / "clawdbot.json", gateway.state / "people.json5"
    main.write_text(
        '// mine\n{ people: { $include: "people.json5" }, channels: { telegram: { allowFrom: ["${ME}"] } } }'
    )
    included.write_text("{\n  // nobody yet\n}\n")
    before = main.read_text()
    assert "stays an owner" in said_by(gateway, "people", "add", "Second", SECOND, "--role", "owner")
    said_by(gateway, "people", "add", "First", FIRST)
    listed = gateway.cli_json("people", "list")["people"]
    assert {each["name"]: (each["role"], each["holds"]) for each in listed} == {
        "First": ("owner", ["main"]),
        "Second": ("owner", []),
    }
    assert main.read_text() == before
    assert "nobody yet" in included.read_text()
    assert "1001" not in included.read_text()


def test_with_no_config_the_first_person_gets_one(gateway):
    said_by(gateway, "people", "add", "First", FIRST, "--role", "owner")
    assert roles(gateway) == {FIRST: "owner"}


@both_ways
def test_remove_shuts_out_and_stops_jobs_and_messages(gateway, bot, model, running):
    gateway.start(session={"identityLinks": {"pair": [SECOND]}}, commands={"ownerAllowFrom": [FIRST, SECOND]})
    first, second = Chat(bot, 1001), Chat(bot, 1002)
    first.ask(do("cron", action="add", text="mine", every="2h"))
    second.ask(do("cron", action="add", text="theirs", every="2h"))
    go_on = second.begin_slow_turn(model)
    second.write("waiting")
    wait_until(lambda: len(query(gateway, "SELECT 1 FROM inbox")) == 2)
    if not running:
        gateway.kill()
    removed = gateway.cli_json("people", "remove", "pair")
    go_on.set()

    assert (len(removed["jobs"]), len(removed["messages"])) == (1, 2)
    assert not query(gateway, "SELECT 1 FROM inbox")
    jobs = json.loads((gateway.state / "cron/jobs.json").read_text())["jobs"]
    assert {job["payload"]["text"]: job["enabled"] for job in jobs} == {"mine": True, "theirs": False}
    assert "1002" not in (gateway.state / "clawdbot.json").read_text()
    if running:
        assert "Pairing code" in second.ask("again")
        assert "re: slow" not in second.texts
    said_by(gateway, "people", "forget", "pair", "--yes")
    assert files_with(gateway, "theirs") == []


@both_ways
@pytest.mark.parametrize("holds", [True, False], ids=["holder", "member"])
def test_forget_leaves_no_byte_of_the_person_and_all_of_the_others(gateway, bot, model, running, holds):
    gateway.start()
    if holds:
        said_by(gateway, "people", "hold", SECOND, "main", "--yes")
    leave_traces(gateway, bot, model, 1001, OTHERS)
    leave_traces(gateway, bot, model, 1002, CANARY)
    bot.fail("sendMessage", 403, "Forbidden: bot was blocked by the user")
    bot.dm(1002, f"parked {CANARY}")
    wait_until(lambda: query(gateway, "SELECT 1 FROM outbox WHERE error IS NOT NULL"))

    sessions = gateway.state / "agents/main/sessions"
    transcript = gateway.home / next(
        each for each in files_with(gateway, f"reset {CANARY}") if "sessions/" in each
    )
    transcript.with_name(f"{transcript.name}.torn").write_text(CANARY)
    transcript.rename(transcript.with_name(f"{transcript.name}.deleted.2026"))
    for name, user, word in (("old", 1002, CANARY), ("older", 1001, OTHERS)):
        message = {
            "role": "user",
            "content": f"[Telegram User id:{user} 2026-01-02 10:00] {word}",
            "timestamp": 1,
        }
        lines = (
            {"type": "session", "id": name, "cwd": "/"},
            {"type": "message", "id": "a", "message": message},
        )
        (sessions / f"{name}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    folder = gateway.home / "clawd" if holds else gateway.state / "agents/main/homes/telegram_1002/files"
    (outside := gateway.home / "outside").mkdir()
    (outside / "kept.md").write_text(OTHERS)
    (folder / "memory").symlink_to(outside)
    (folder / "list.txt").write_text("milk")
    if not running:
        gateway.stop()
        # As after 90 days, when only its transcript is left.
        query(gateway, "DELETE FROM sessions WHERE key LIKE '%:subagent:%'")
    found = " ".join(files_with(gateway, CANARY))
    assert all(
        place in found for place in ("journal", "jobs.json", "runs/", "MEMORY.md", "inbound", "memory-index")
    )
    of_others = [each for each in files_with(gateway, OTHERS) if "journal" not in each]

    assert "add --yes" in said_by(gateway, "people", "forget", SECOND, "--json", status=1)
    assert "Nothing is changed" in said_by(gateway, "people", "forget", SECOND, stdin="\n", status=1)
    assert SECOND in roles(gateway)
    report = said_by(gateway, "people", "forget", SECOND, stdin="yes\n")

    assert files_with(gateway, CANARY) == []
    for trace in (SECOND, "/1002/", '"1002"', "dm:1002"):
        assert [each for each in files_with(gateway, trace) if not re.search(r"\.bak|\.log$", each)] == []
    assert [each for each in files_with(gateway, OTHERS) if "journal" not in each] == of_others
    assert "Backups" in report
    assert ("list.txt" in report) == holds
    assert (gateway.home / "clawd/SOUL.md").exists()
    if running:
        assert "heard" in Chat(bot, 1001).ask("still there?")
        gateway.stop()
        assert files_with(gateway, CANARY) == []


def test_forget_finds_the_run_logs_of_reminders_that_they_set_or_got(gateway, bot):
    gateway.start()
    first, second = Chat(bot, 1001), Chat(bot, 1002)
    second.ask(do("cron", action="add", text=CANARY, at="1s", target=FIRST))
    first.ask(do("cron", action="add", text=CANARY, at="1s", target=SECOND))
    first.ask(do("cron", action="add", text=OTHERS, at="1s"))

    def logs_with(word):
        return [each for each in files_with(gateway, word) if "runs/" in each]

    wait_until(lambda: not gateway.cli_json("cron", "list")["jobs"], what="the reminders")
    assert len(logs_with(CANARY)) == 2
    said_by(gateway, "people", "forget", SECOND, "--yes")
    assert (logs_with(CANARY), len(logs_with(OTHERS))) == ([], 1)


def test_deleting_a_session_leaves_no_byte_of_it(gateway, bot, model):
    gateway.start()
    chat = Chat(bot, 1002)
    Chat(bot, 1001).ask(OTHERS)
    chat.ask(CANARY)
    chat.ask("/new hello", replies=2)
    chat.ask(do("sessions_spawn", task=CANARY), replies=2)
    model.script(Reply(calls=[Call("session_status", "{}")]))
    chat.ask(CANARY)
    go_on = chat.begin_slow_turn(model, CANARY)
    assert any("journal" in each for each in files_with(gateway, CANARY))
    with gateway.api() as api:
        assert api.call("sessions.delete", {"key": "agent:main:telegram:dm:1002"})["deleted"]
    go_on.set()
    assert files_with(gateway, CANARY) == []
    assert any("sessions/" in each for each in files_with(gateway, OTHERS))
    chat.ask("anew")
    assert CANARY not in model.requests[-1].all_text


def test_a_pairing_has_a_role_and_a_revoked_id_is_shut_out(gateway, bot):
    gateway.start(channels={"telegram": {"allowFrom": []}})
    assert "is an owner" in said_by(gateway, "pairing", "approve", "telegram", code_for(bot, 1001))
    assert json.loads((gateway.state / "people.json").read_text())["owner"] == {
        "id": FIRST,
        "source": "pairing",
    }
    code = code_for(bot, 1002)
    assert "cannot be a name" in said_by(
        gateway, "pairing", "approve", "telegram", code, "--as", "a:b", status=1
    )
    approved = gateway.cli_json("pairing", "approve", "telegram", code, "--as", "Second", "--role", "guest")
    assert (approved["name"], approved["role"]) == ("Second", "guest")
    said_by(gateway, "pairing", "approve", "telegram", code_for(bot, 1003), "--role", "member")
    assert roles(gateway) == {FIRST: "owner", SECOND: "guest", THIRD: "member"}

    Chat(bot, 1003).wait_for(WELCOME)
    Chat(bot, 1003).ask(do("cron", action="add", text="theirs", every="2h"))
    assert "Switched off the job" in said_by(gateway, "pairing", "revoke", "telegram", "1003")
    assert "Pairing code" in Chat(bot, 1003).ask("again")

    said_by(gateway, "config", "set", "channels.telegram.allowFrom", "[1002]")
    assert "channels.telegram.allowFrom still lists them" in said_by(
        gateway, "pairing", "revoke", "telegram", "1002"
    )
    assert roles(gateway)[SECOND] == "guest"


def test_revoking_does_not_wait_for_a_process_that_has_no_api(gateway):
    gateway.configure()
    (gateway.state / "credentials").mkdir()
    (gateway.state / "credentials/telegram-allowFrom.json").write_text('{"allowFrom": ["1003"]}')
    assert THIRD in roles(gateway)
    with own_state(gateway.state):
        assert "were not stopped" in said_by(gateway, "pairing", "revoke", "telegram", "1003")
    assert THIRD not in roles(gateway)


def test_forgetting_a_holder_takes_their_sandbox_folder_and_browser_profile(gateway, bot):
    gateway.start()
    said_by(gateway, "people", "hold", SECOND, "main", "--yes")
    Chat(bot, 1002).ask("hello")
    gateway.stop()
    gateway.configure(agents={"defaults": {"sandbox": {"mode": "all"}}})
    scratch = f"sandboxes/agent-main-{hashlib.sha1(b'agent:main').hexdigest()[:8]}"
    for name in (scratch, "browser/agents/main/Default"):
        (folder := gateway.state / name).mkdir(parents=True)
        (folder / "kept").write_text(CANARY)
        folder.chmod(0o500)
    said_by(gateway, "people", "forget", SECOND, "--yes")
    assert files_with(gateway, CANARY) == []


def test_a_folder_follows_its_person_when_a_link_changes_their_home(gateway, bot):
    gateway.start(channels={"telegram": {"allowFrom": [1001, 1002, 1003]}})
    Chat(bot, 1002).ask("hello")
    Chat(bot, 1003).ask(do("write", path="MEMORY.md", content=CANARY))
    said_by(gateway, "people", "link", THIRD, SECOND, "--yes")
    assert CANARY in Chat(bot, 1002).ask(do("read", path="MEMORY.md"))
    said_by(gateway, "people", "forget", SECOND, "--yes")
    assert files_with(gateway, CANARY) == []


def test_a_guessed_or_lost_owner_is_named_at_the_start_and_by_the_doctor(gateway, bot):
    gateway.start()
    gateway.wait_for_log(f"The owner is {FIRST}, guessed")
    assert "clawtrio people role NAME owner" in gateway.cli("doctor").stdout
    Chat(bot, 1001).ask("hello")
    gateway.stop()
    gateway.start(channels={"telegram": {"allowFrom": [1002]}})
    gateway.wait_for_log("is no longer admitted")
    assert "is no longer admitted" in gateway.cli("doctor").stdout
    assert "To name another first" in said_by(gateway, "people", "forget", FIRST, "--yes", status=1)
    gateway.stop()
    (gateway.state / "people.json").write_text("{")
    gateway.start()
    gateway.wait_for_log("people.json cannot be read")
    assert "people.json cannot be read" in said_by(gateway, "doctor", status=1)


def test_an_agent_is_bound_to_a_person_and_keeps_its_chats_when_deleted(gateway):
    gateway.configure(people={"Second": {"ids": [SECOND, "whatsapp:+15550100002"]}})
    added = gateway.cli_json("agents", "add", "own", "--bind", "second")
    assert added["bindings"]["added"] == [SECOND, "whatsapp:+15550100002"]
    assert gateway.cli_json("people", "list")["people"][1]["holds"] == ["own"]
    said_by(gateway, "people", "hold", "second", "own", "--yes")
    assert "Its bindings stay" in said_by(gateway, "agents", "delete", "own", "--force")
    assert len(gateway.cli_json("config", "get", "bindings")) == 2
    assert json.loads((gateway.state / "people.json").read_text())["holders"] == {}


def test_an_agent_that_only_a_binding_made_stays_deleted(gateway):
    gateway.configure(bindings=[{"agentId": "own", "match": {"channel": "telegram"}}])
    assert gateway.cli_json("agents", "delete", "own", "--force")["keptBindings"] == 1
    assert [each["id"] for each in gateway.cli_json("agents", "list")] == ["main"]


def test_a_backup_carries_the_household(gateway, bot):
    gateway.start()
    Chat(bot, 1002).ask(do("write", path="MEMORY.md", content=CANARY))
    gateway.stop()
    (gateway.state / "shared").mkdir(exist_ok=True)
    (gateway.state / "shared/list.md").write_text("milk")
    names = ("people.json", "shared/list.md", "agents/main/homes/telegram_1002/files/MEMORY.md")
    before = [(gateway.state / name).read_text() for name in names]
    said_by(gateway, "backup", archive := str(gateway.home / "all.tar.gz"))
    for folder in (gateway.state, gateway.home / "clawd"):
        folder.rename(gateway.home / f"old-{folder.name}")
    said_by(gateway, "restore", archive)
    assert [(gateway.state / name).read_text() for name in names] == before


def listed(gateway):
    return {each["name"]: each for each in gateway.cli_json("people", "list")["people"]}


def test_a_new_owner_is_told_which_agents_stay_and_forget_names_them(gateway, bot):
    gateway.start()
    Chat(bot, 1001).ask("hello")
    said_by(gateway, "people", "set", FIRST, "--name", "First")
    said = said_by(gateway, "people", "role", SECOND, "owner")
    assert "The agent main stays with First" in said
    assert f"clawtrio people hold {SECOND} main" in said
    assert listed(gateway)["First"]["holds"] == ["main"]
    assert "agents go too: main." in said_by(gateway, "people", "forget", FIRST, stdin="no\n", status=1)


@both_ways
def test_a_link_that_shares_data_or_makes_an_owner_asks_first(gateway, bot, running):
    gateway.start(channels={"telegram": {"allowFrom": [1001, 1002, 1003]}})
    for user in (1002, 1003, 1001):
        Chat(bot, user).ask("hello")
    code = code_for(bot, 1004)
    if running:
        api = gateway.api()
        assert "confirm: true" in api.refusal("people.link", {"person": SECOND, "id": THIRD}).message
        approval = {"channel": "telegram", "code": code, "name": gateway.cli_json("people", "list")["owner"]}
        assert "owner's rights" in api.refusal("pairing.approve", approval).message
    else:
        gateway.stop()
    said_by(gateway, "people", "set", FIRST, "--name", "First")
    before = listed(gateway)
    for command, warning in (
        (("people", "link", SECOND, THIRD), "has already written"),
        (("people", "add", "Both", SECOND, THIRD), "notes, files and reminders"),
        (("people", "link", FIRST, "telegram:9"), "gives telegram:9 an owner's rights"),
        (("pairing", "approve", "telegram", code, "--as", "first"), "gives telegram:1004 an owner's rights"),
    ):
        assert warning in said_by(gateway, *command, stdin="no\n", status=1)
    assert listed(gateway) == before
    assert len(gateway.cli_json("pairing", "list")["requests"]) == 1

    said_by(gateway, "pairing", "approve", "telegram", code, "--as", "first", "--yes")
    said_by(gateway, "people", "link", FIRST, SECOND, stdin="yes\n")
    assert listed(gateway)["First"]["ids"] == [SECOND, FIRST, "telegram:1004"]

    assert "keeps what is stored" in said_by(
        gateway, "people", "unlink", "First", SECOND, stdin="\n", status=1
    )
    assert "a member of their own" in said_by(gateway, "people", "unlink", "First", SECOND, "--yes")
    assert roles(gateway) == {FIRST: "owner", SECOND: "member", THIRD: "member"}
    assert listed(gateway)["First"]["holds"] == ["main"]


def test_unlink_parts_an_identity_link_and_a_group_and_keeps_a_guest_a_guest(gateway):
    gateway.configure(
        people={"Second": {"role": "guest", "ids": [SECOND], "groups": ["telegram:-100"]}},
        session={"identityLinks": {"two": [SECOND, THIRD, "telegram:1004"]}},
    )
    assert "no longer in the household" in said_by(gateway, "people", "unlink", "Second", "telegram:1004")
    assert "a guest of their own" in said_by(gateway, "people", "unlink", "Second", SECOND)
    said_by(gateway, "people", "unlink", "Second", "telegram:-100", "--group")
    second = listed(gateway)["Second"]
    assert (second["ids"], second["groups"]) == ([THIRD], [])
    assert "only id" in said_by(gateway, "people", "unlink", "Second", THIRD, status=1)
    assert "is not Second's" in said_by(gateway, "people", "unlink", "Second", FIRST, status=1)


def test_a_person_is_renamed_and_bad_arguments_are_named(gateway):
    owners = {"First": {"role": "owner", "ids": [FIRST]}, "Second": {"role": "owner", "ids": [SECOND]}}
    gateway.configure(people=owners)
    said_by(gateway, "people", "set", "first", "--name", "One", "--timezone", "Asia/Tokyo")
    assert listed(gateway)["One"]["timezone"] == "Asia/Tokyo"
    assert gateway.cli_json("people", "list")["owner"] == "One"
    for command, error in (
        (("set", "One", "--name", "second"), "There is a Second already"),
        (("set", "One"), "Give a new name"),
        (("set", "One", "--timezone", "Mars"), '"Mars" is no time zone'),
        (("add", "Third", THIRD, "--timezone", "Mars"), '"Mars" is no time zone'),
        (("add", "Third", "telegarm:1003"), 'Did you mean "telegram:1003"?'),
        (("add", "Third", "whatsapp:0171-555"), "country code"),
    ):
        said = said_by(gateway, "people", *command, status=1)
        assert error in said and "clawdbot.json" not in said
    assert set(listed(gateway)) == {"One", "Second"}


def test_a_name_that_two_people_have_had_deletes_nobody(gateway):
    gateway.configure(people={"Twin": {"ids": [SECOND]}})
    said_by(gateway, "people", "remove", "Twin")
    gateway.configure(people={"Twin": {"ids": [THIRD]}}, channels={"telegram": {"allowFrom": [1001]}})
    for command in (("forget", "twin", "--yes"), ("remove", "Twin")):
        said = said_by(gateway, "people", *command, status=1)
        assert f"{THIRD} (in the household) or {SECOND} (removed)" in said
    said_by(gateway, "people", "forget", SECOND, "--yes")
    assert THIRD in roles(gateway)


@pytest.mark.parametrize(
    ("section", "advice"),
    [
        ({"people": {"a": {"ids": [THIRD], "rol": "guest"}}}, '"role"'),
        ({"people": {"a": {"ids": [THIRD], "rank": "guest"}}}, "person's role"),
        ({"poeple": {"a": {"ids": [THIRD]}}}, '"people"'),
        ({"commands": {"ownerAlowFrom": [SECOND]}}, '"ownerAllowFrom"'),
        ({"comands": {"ownerAllowFrom": [SECOND]}}, '"commands"'),
    ],
)
def test_a_misspelt_role_stops_the_load(gateway, section, advice):
    gateway.configure(**section)
    done = gateway.cli("people", "list")
    assert done.returncode and advice in done.stderr


def test_forget_takes_older_attachments_and_the_marks_of_notices(gateway, bot):
    gateway.start()
    for user, word in ((1001, OTHERS), (1002, CANARY)):
        Chat(bot, user).ask("a file", document=bot.upload(word.encode(), file_name="a.txt"))
    for stranger in range(3001, 3005):
        Chat(bot, stranger).ask("let me in")
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    common = gateway.state / "media/main/inbound"
    file, its_text = gateway.state.glob("agents/main/homes/telegram_1002/inbound/*")
    for theirs in file, its_text:
        theirs.rename(common / theirs.name)
    assert f"may be in: {common}" in said_by(gateway, "people", "forget", SECOND, "--yes")
    assert [path.read_text() for path in sorted(common.iterdir())] == [OTHERS, f"# a.txt\n{OTHERS}\n"]

    assert files_with(gateway, "telegram:3004")
    said_by(gateway, "people", "forget", "telegram:3004", "--yes")
    assert files_with(gateway, "telegram:3004") == []


def test_a_reminder_for_another_zone_shows_both_times(gateway, bot):
    first = {"role": "owner", "ids": [FIRST], "timezone": "UTC"}
    gateway.start(people={"First": first, "Second": {"ids": [SECOND], "timezone": "Asia/Tokyo"}})
    order = do("cron", action="add", text="tea", at="2099-01-01T07:00", target="Second")
    result = Chat(bot, 1001).ask(order)
    assert "07:00 UTC" in result and "16:00 JST (Asia/Tokyo)" in result
    said_by(gateway, "people", "set", "Second", "--timezone", "UTC")
    assert "nextForRecipient" not in Chat(bot, 1001).ask(order)


def test_a_member_is_told_what_applies_to_them(gateway, bot, model):
    gateway.start(channels={"telegram": {"allowFrom": [1001]}})
    owner, member = Chat(bot, 1001), Chat(bot, 1002)
    assert "/pair" in owner.ask("/help")
    code = code_for(bot, 1002)
    assert f"/pair approve {code}" in member.texts[0]
    said_by(gateway, "pairing", "approve", "telegram", code)
    bot.wait_for_texts(1002, 2)
    listing = member.ask("/help")
    assert "/status" in listing and not re.search("/approve|/pair|/link", listing)
    assert member.ask("/send on").startswith("/send is now on")
    notes = gateway.home / "clawd/MEMORY.md"
    assert f"outside them, and private: {notes}" in member.ask(do("read", path=str(notes)))
    go_on = member.begin_slow_turn(model)
    assert "Stopped 1 message of theirs in" in said_by(gateway, "pairing", "revoke", "telegram", "1002")
    go_on.set()


def test_an_approval_request_opens_with_who_needs_it(gateway, bot):
    gateway.start(people={"Second": {"ids": [SECOND]}}, tools={"exec": {"ask": "always"}})
    Chat(bot, 1001).ask("hello")
    Chat(bot, 1002).write(do("exec", command="true"))
    assert bot.wait_for_texts(1001, 2)[1].startswith("Second needs your approval. May I run this")
