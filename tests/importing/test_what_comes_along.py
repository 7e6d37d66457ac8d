"""Each kind of thing, in the forms that the recorded states lack."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from clawtrio.access import Admit, Gate
from clawtrio.automation import progress
from clawtrio.automation.editing import read_job
from clawtrio.automation.jobs import Change
from clawtrio.automation.jobs import State as JobState
from clawtrio.config import load_config, resolve_agent
from clawtrio.importing.stores import our_key, zstd
from clawtrio.importing.transcripts import Converter
from clawtrio.journal.schema import journal_path
from clawtrio.messages import Address, Inbound, Sender
from clawtrio.sessions.transcript_file import read_header
from tests.importing.states import FILES, MAIN, SESSION, SHARED, TWO_BOTS, State, said
from tests.support.gateway import merged


def stored(path):
    return json.loads(path.read_text())


def holding(ours, text):
    """The session of each transcript that has this text."""
    files = (each for each in ours.glob("agents/*/sessions/*.jsonl") if text in each.read_text())
    return [read_header(each).session_key for each in files]


@pytest.mark.parametrize(
    ("theirs", "wanted"),
    [
        ("agent:main:direct:1001", "agent:main:dm:1001"),
        ("agent:direct:telegram:work:direct:1001", "agent:direct:telegram:work:dm:1001"),
        ("agent:main:telegram:direct:1001:thread:1001:7", "agent:main:telegram:dm:1001:thread:7"),
        ("agent:main:slack:channel:c1:thread:17.5", "agent:main:slack:channel:c1:thread:17.5"),
        ("agent:main:cron:a:run:b", "agent:main:cron:a"),
        ("hook:a", "agent:main:hook:a"),
    ],
)
def test_session_keys(theirs, wanted):
    assert our_key("main", theirs) == wanted


def test_the_config_keeps_its_comments_and_includes_and_finds_its_files(home, state, ours, move_in, cli):
    config = state.config
    telegram = config.pop("channels")["telegram"]
    state.write("secrets/bot", token := telegram.pop("botToken"))
    telegram["tokenFile"] = "/home/pi/.openclaw/secrets/bot"
    state.write("parts/chat.json5", f"// the bots\n{json.dumps({'telegram': telegram})}")
    (home / "outside.json5").write_text(
        outside := "{reset: {mode: 'daily'}, store: '~/x/{agentId}.json'} // far"
    )
    config |= {"channels": {"$include": "./parts/chat.json5"}, "session": {"$include": "../outside.json5"}}
    state.write("openclaw.json", "\ufeff// my notes\r\n" + json.dumps(config, indent=2).replace("\n", "\r\n"))
    state.write(".env", "\ufeff# keys\r\nA=1\r\nOPENCLAW_GATEWAY_TOKEN=old-token\r\n")
    state.write("gateway.systemd.env", "A=2\nB=3\n")
    move_in()

    assert "// my notes" in (ours / "clawdbot.json").read_text()
    assert "// the bots" in (ours / "parts/chat.json5").read_text()
    assert (home / "outside.json5").read_text() == outside
    loaded = load_config()
    assert all(file.is_relative_to(ours) or file.name == ".env" for file in loaded.files)
    token_file = Path(loaded.merged_accounts["telegram"]["default"].token_file)
    assert token_file.is_relative_to(ours) and token_file.read_text() == token
    assert (loaded.session.reset.mode, loaded.session.store) == ("daily", None)
    assert [loaded.environment[name] for name in ("A", "B", "CLAWDBOT_GATEWAY_TOKEN")] == [
        "1",
        "3",
        "old-token",
    ]


def test_a_restriction_that_cannot_be_applied_stops_the_import(state, refused):
    state.configure(gateway={"tls": {"enabled": True}})
    error = refused()
    assert f"{state.folder}/openclaw.json:" in error and "gateway.tls" in error


def test_a_pairing_or_a_binding_opens_no_group(state, move_in):
    config = state.config
    del config["channels"]["telegram"]["groupPolicy"]
    state.write("openclaw.json", config)
    move_in()
    gate, chat = Gate(load_config(), "telegram", "default"), Address("telegram", "default", "-1005001")
    for sender, is_admitted in (("1001", True), ("1002", False), ("1003", False)):
        message = Inbound(chat, "1", Sender(sender), "hi", 0, peer_kind="group", peer_id=chat.chat_id)
        assert isinstance(gate.screen(message, {"1002"}, None), Admit) == is_admitted


def test_the_coding_profile_keeps_its_tools_and_gains_none(state, move_in):
    state.configure(
        tools={"profile": "coding"}, agents={"entries": {"work": {"tools": {"profile": "minimal"}}}}
    )
    move_in()
    main, work = (resolve_agent(load_config(), each).entry.tools for each in ("main", "work"))
    assert main.profile == "full" and {"group:web", "cron"} < set(main.allow) and "browser" not in main.allow
    assert (work.profile, work.allow) == ("minimal", None)


def test_a_file_of_secrets_comes_along(state, move_in):
    state.write("secrets.json", {"bot": "7001:from-the-file"})
    state.configure(
        secrets={"providers": {"own": {"source": "file", "path": "/home/pi/.openclaw/secrets.json"}}},
        channels={"telegram": {"botToken": {"source": "file", "provider": "own", "id": "/bot"}}},
    )
    assert move_in()["brought"]["accounts"] == 1
    (state.folder / "secrets.json").unlink()
    assert load_config().merged_accounts["telegram"]["default"].bot_token == "7001:from-the-file"


def test_one_person_alone_does_not_get_a_shared_session(home, move_in):
    state = State(home, FILES)
    state.write("openclaw.json", {key: value for key, value in state.config.items() if key != "session"})
    for file in (*state.folder.glob("credentials/*"), *state.folder.glob("agents/*/sessions/*")):
        file.unlink()
    state.configure(commands={"ownerAllowFrom": ["telegram:1001"]})
    move_in()
    assert load_config().session.dm_scope is None


def test_sessions_that_openclaw_kept_apart_stay_apart(state, move_in, context):
    state.write("openclaw.json", {key: value for key, value in state.config.items() if key != "session"})
    move_in()
    assert load_config().session.dm_scope is None
    assert "Müsli" in context()[0] and "Müsli" not in str(context("agent:main:main"))


def test_workspaces_skills_and_links(home, state, ours, move_in):
    (outside := home / "projects").mkdir()
    state.configure(agents={"entries": {"work": {"workspace": "~/projects"}}})
    for name in ("skills/a", "workspace/.agents/skills/b", "agents/main/agent/workshop-skills/c"):
        state.write(f"{name}/SKILL.md", name)
    state.write("lists/shopping", "milk")
    (state.folder / "workspace/inner").symlink_to(state.folder / "lists")
    (state.folder / "workspace/outer").symlink_to("../../projects")
    state.sql(
        SHARED, "INSERT INTO cron_job_scratch SELECT store_key, job_id, 'Water it', 1, NULL, 1 FROM cron_jobs"
    )
    assert any(str(outside) in note for note in move_in()["notes"])

    assert resolve_agent(load_config(), "work").workspace == outside and not list(outside.iterdir())
    assert all(
        (ours / name / "SKILL.md").exists()
        for name in ("skills/a", "workspace/skills/b", "workspace/skills/c")
    )
    assert (ours / "workspace/inner/shopping").resolve() == ours / "lists/shopping"
    assert (ours / "lists/shopping").read_text() == "milk" and (ours / "workspace/outer").resolve() == outside
    assert (ours / "workspace/HEARTBEAT.md").read_text() == "Water it"


def test_keys(state, ours, move_in):
    profiles = {
        "fake:manual": {"type": "api_key", "provider": "fake", "key": "shared-key"},
        "a:env": {"type": "api_key", "provider": "a", "keyRef": {"source": "env", "id": "FROM_ENV"}},
        "a:store": {"type": "api_key", "provider": "a", "keyRef": {"source": "store", "id": "KEPT"}},
        "a:file": {"provider": "a", "keyRef": {"source": "file", "provider": "own", "id": "/a/key"}},
        "a:exec": {"type": "api_key", "provider": "a", "keyRef": {"source": "exec", "id": "x"}},
        "b:oauth": {"type": "oauth", "provider": "b", "access": "signed-in", "refresh": "signed-in"},
        "anthropic:plan": {"type": "token", "provider": "anthropic", "token": "sk-ant-oat01-signed-in"},
    }
    store = json.dumps({"profiles": profiles, "lastGood": {"a": "a:store"}})
    state.sql(
        SHARED, "UPDATE config_machine_state SET value_json = ? WHERE state_key = 'authProfiles.store'", store
    )
    state.sql(
        SHARED,
        "INSERT INTO secret_store_entries VALUES ('team', '', 'KEPT', 'kept', 'secret', 1, 1, '', NULL, '')",
    )
    state.write(".env", "FROM_ENV=from-env")
    state.write("keys.json", {"a": {"key": "in-${FILE}"}})
    state.configure(secrets={"providers": {"own": {"source": "file", "path": "~/.openclaw/keys.json"}}})
    reference = {"source": "store", "provider": "default", "id": "KEPT"}
    state.configure(models={"providers": {"fake": {"apiKey": None}}}, gateway={"auth": {"token": reference}})
    report = move_in()

    main, work = (stored(ours / f"agents/{each}/agent/auth-profiles.json") for each in ("main", "work"))
    assert [each["key"] for each in main["profiles"].values()] == [
        "shared-key",
        "from-env",
        "kept",
        "in-${FILE}",
    ]
    assert work["order"] == {"fake": ["fake:work", "fake:manual"], "a": ["a:store", "a:env", "a:file"]}
    assert load_config().gateway.auth.token == "kept"
    assert all(str(report["leftBehind"]).count(name) == 1 for name in ("a:exec", "b:oauth", "anthropic:plan"))
    assert "signed-in" not in str([report, main, work])


def test_only_the_agent_that_lent_its_keys_lends_them(home, ours, move_in):
    state = State(home, FILES)
    state.configure(agents={"defaults": {"authInheritance": {"agentId": "work"}}})
    assert "authInheritance" not in str(move_in()["leftBehind"])
    assert [file.parts[-3] for file in ours.glob("agents/*/agent/auth-profiles.json")] == ["main"]


def test_a_hook_chooses_no_session_as_in_openclaw(state, move_in):
    state.configure(hooks={"enabled": True, "token": "made-up"})
    move_in()
    assert not load_config().hooks.allow_request_session_key


def test_a_waiting_message_goes_once_openclaw_has_answered_it(home, ours, move_in):
    state = State(home, FILES)
    first, _ = (
        state.write(f"telegram/ingress-spool-work/{n:016}.json", {"update": {"update_id": n}}) for n in (7, 8)
    )
    assert move_in()["brought"]["unanswered messages"] == 2
    first.unlink()
    move_in()
    assert [stored(file) for file in ours.glob("backlog/telegram-work/*")] == [{"update_id": 8}]


def test_an_approval_is_never_widened(state, ours, move_in):
    allowlist = [{"pattern": "/bin/ls"}, {"pattern": "/usr/bin/python3", "argPattern": "^safe.py$"}]
    rules = {
        "socket": {"token": "t"},
        "defaults": {"security": "deny"},
        "agents": {"main": {"allowlist": allowlist}},
    }
    state.write("exec-approvals.json", rules)
    state.write("credentials/telegram-allowFrom.json", {"allowFrom": ["1003"]})
    assert "/usr/bin/python3" in str(move_in()["leftBehind"])
    agents = {"main": {"allowlist": allowlist[:1]}}
    assert stored(ours / "exec-approvals.json") == {
        "version": 1,
        "defaults": rules["defaults"],
        "agents": agents,
    }
    approved = {file.name: stored(file)["allowFrom"] for file in ours.glob("credentials/*")}
    assert approved == {"telegram-default-allowFrom.json": ["1002"]}


def test_jobs(state, ours, move_in):
    state.add_job("script", payload={"kind": "script", "script": "x"})
    state.add_job("conditional", trigger={"script": "x"})
    state.add_job("cut-short", {"nextRunAtMs": 5, "runningAtMs": 5})
    state.add_job("members", sessionTarget="current", sessionKey="agent:main:telegram:direct:1001")
    state.add_job("groups", owner={"sessionKey": "agent:work:telegram:group:-1005001"})
    state.add_job("quiet", delivery={"mode": "none"})
    left = str(move_in()["leftBehind"])
    jobs = {job["name"]: job for job in stored(ours / "cron/jobs.json")["jobs"]}
    assert jobs.keys() == {"Morning brief", "cut-short", "members", "groups", "quiet"}
    assert [read_job(jobs[name], 0).sending.mode for name in ("members", "quiet")] == ["announce", "none"]
    assert "'script'" in left and "'conditional'" in left and not jobs["cut-short"]["enabled"]
    assert jobs["members"]["creator"]["rights"] == {
        "owner": True,
        "payer": "telegram:1001",
        "home": "telegram:1001",
    }
    assert jobs["groups"]["creator"]["rights"] == {"home": "telegram:group:-1005001"}


def test_branches_and_resets(state, ours, move_in, context):
    state.append(
        said("kept over the reset", id="kept"),
        {"type": "reset", "firstKeptEntryId": "kept"},
        said("before the fork", id="fork"),
        said("abandoned", "assistant"),
        {"type": "leaf", "targetId": "fork"},
        said("on the side", "assistant", appendMode="side"),
        said("chosen", "assistant", id="chosen"),
        merged(said("sent copy", "assistant"), {"message": {"model": "delivery-mirror"}}),
        said("taken back"),
        {"type": "leaf", "targetId": "chosen"},
    )
    move_in()
    assert context() == ["kept over the reset", "before the fork", "chosen"]
    assert holding(ours, "Müsli") == ["agent:main:telegram:dm:1001"]


def test_a_message_kept_over_a_reset_stays_its_senders(tmp_path):
    facts = {"message": {"__openclaw": {"senderId": "2", "transport": {"channel": "telegram"}}}}
    events = [merged(said("mine", id="a"), facts), {"type": "reset", "firstKeptEntryId": "a"}]
    last = Converter(tmp_path, "agent:main:main", max, "{}:{}".format).convert("first", events)
    assert '"home":"telegram:2"' in (tmp_path / f"{last}.jsonl").read_text()


def test_the_holder_gets_no_file_of_another_and_no_summary_of_the_shared_conversation(
    home, ours, move_in, context
):
    # 1002 holds the agent. 1001 has sent a photo.
    summary = {"type": "compaction", "summary": "The boiler of 1001", "firstKeptEntryId": "last"}
    shared = "aa97e6cb-6440-4cc0-9483-d74865731647"
    State(home, TWO_BOTS).append(said("Done", "assistant", id="last"), summary, session=shared)
    move_in()
    assert holding(ours, "The boiler") == ["agent:main:telegram:dm:1001"]
    assert "M9 My locker code is 4711" in context("agent:main:main")
    (photo,) = ours.glob("agents/main/homes/telegram_1001/inbound/*.png")
    assert str(photo) in "".join(context()) and not list(ours.glob("media/main/inbound/*"))


def test_archived_transcripts(state, ours, move_in, context):
    rows = state.sql(
        MAIN, "SELECT event_json FROM transcript_events WHERE session_id = ? ORDER BY seq", SESSION
    )
    cold = "\n".join(json.dumps({"kind": "event", "row": {"event_json": text}}) for (text,) in rows)
    state.write("agents/main/sessions/cold/a.jsonl.zst", zstd.compress(cold.encode()))
    state.sql(MAIN, "DELETE FROM transcript_events WHERE session_id = ?", SESSION)
    values = "?, '', 'a.jsonl.zst', '', 1, 1, 1, 1, 1, 'file', NULL"
    state.sql(MAIN, f"INSERT INTO session_transcript_cold_archives VALUES ({values})", SESSION)
    for reason in ("reset", "deleted"):
        values = "?1, '', ?2, ?1, 'zstd', ?3, '', ?1, 1, 1, 0, 1, ''"
        add = f"INSERT INTO session_transcript_archives VALUES ({values})"
        blob = zstd.compress(f"{json.dumps(said(f'was {reason}'))}\n{{torn".encode())
        state.sql(MAIN, add, reason, "agent:main:telegram:direct:1002", blob)
    assert "agent main: 1." in str(move_in()["leftBehind"])
    assert "Müsli" in context()[0]
    assert holding(ours, "was reset") == ["agent:main:telegram:dm:1002"] and not holding(ours, "was deleted")


def test_an_earlier_file_is_someones_only_if_all_of_it_is(home, ours, move_in):
    def labelled(text, **label):
        return json.dumps(
            said(f"Conversation info (untrusted metadata):\n```json\n{json.dumps(label)}\n```\n{text}")
        )

    state = State(home, FILES)
    files = {
        "alone": [labelled("alone", sender_id="1002")],
        "both": [labelled("both", sender_id="1002"), labelled("", sender_id="1001")],
        "in a group": [labelled("in a group", sender_id="1002", is_group_chat=True)],
    }
    for number, lines in enumerate(files.values()):
        state.write(f"agents/main/sessions/{number}.jsonl.reset.2026-03-01", "\ufeff" + "\r\n".join(lines))
    assert "whose they are: 2" in str(move_in()["notes"])
    assert [holding(ours, f"\\n{text}") for text in files] == [
        ["agent:main:telegram:dm:1002"],
        [None],
        [None],
    ]


def test_only_received_files_are_taken_and_each_goes_to_its_person(state, ours, move_in, context):
    state.write("media/inbound/a.pdf", "a letter")
    (state.folder / "media/inbound/b").symlink_to(state.folder / "openclaw.json")
    state.append(
        said("[media attached: media://inbound/a.pdf] media://inbound/../../openclaw.json media://inbound/b")
    )
    move_in()
    (copy,) = ours.glob("**/inbound/*")
    assert copy == ours / "agents/main/homes/telegram_1001/inbound/a.pdf" and f"{copy}]" in context()[-1]


def test_what_stays_behind_is_listed(state, move_in):
    state.configure(channels={"whatsapp": {"enabled": True}, "signal": {"enabled": True}})
    for name in ("extensions/a/index.js", "agents/gone/sessions/sessions.json"):
        state.write(name, "{}")
    state.sql(SHARED, "UPDATE channel_ingress_events SET status = 'pending' WHERE event_id LIKE '%5'")
    left = str(move_in()["leftBehind"])
    for words in (
        "link of whatsapp/default",
        "channel signal",
        "Plugins",
        "agents/gone",
        "not answered yet: 1",
    ):
        assert words in left


def test_a_second_import_counts_a_run_that_only_our_journal_knows_of(state, ours, move_in):
    hourly = {"schedule": {"kind": "every", "everyMs": 3_600_000, "anchorMs": 0}}
    state.add_job("hourly", {"nextRunAtMs": 3_600_000}, **hourly)
    move_in()

    def record():
        return next(job for job in stored(ours / "cron/jobs.json")["jobs"] if job["id"] == "hourly")

    follows = progress.checksum(read_job(record(), 0).state)
    after = JobState(next_run_at_ms=14_400_000, last_run_at_ms=10_800_000, last_status="ok")
    with closing(sqlite3.connect(journal_path(ours))) as db, db:
        progress.put(db, progress.Progress(follows, after, Change(job_id="hourly", action="finished")))
    state.sql(SHARED, "DELETE FROM cron_jobs WHERE job_id = 'hourly'")
    state.add_job("hourly", {"nextRunAtMs": 7_200_000, "lastRunAtMs": 3_600_000}, **hourly)
    move_in()
    assert record()["state"]["nextRunAtMs"] == 14_400_000


def test_a_second_import_takes_what_is_new_and_keeps_what_changed_here(
    home, state, ours, move_in, context, transcript_of
):
    for name in ("here", "there", "both", "deleted"):
        state.write(f"workspace/{name}", "first")
    for name in ("ran-here", "ran-there"):
        state.add_job(name, {"nextRunAtMs": 5})
    move_in()
    for name in ("here", "both", "new-here"):
        (ours / "workspace" / name).write_text("ours")
    (ours / "workspace/deleted").unlink()
    with transcript_of().open("a") as file:
        file.write(json.dumps(said("said here")) + "\n")
    jobs = stored(file := ours / "cron/jobs.json")["jobs"]
    file.write_text(json.dumps({"version": 1, "jobs": [job for job in jobs if job["id"] != "ran-here"]}))

    for name in ("there", "both", "new-there"):
        state.write(f"workspace/{name}", "theirs")
    state.append(said("said there"))
    state.append({"type": "reset"}, said("anew"), session="2c2b2202-8c4f-4350-830e-60f1ae853430")
    state.sql(SHARED, "DELETE FROM cron_jobs WHERE job_id = 'ran-there'")
    state.add_job("added")
    state.sql(SHARED, "DELETE FROM channel_pairing_allow_entries")
    assert "workspace/both has changed on both sides" in str(move_in()["notes"])

    for _ in range(2):
        files = {
            each.name: each.read_text() for each in (ours / "workspace").glob("[a-z]*") if each.is_file()
        }
        assert files == {
            "here": "ours",
            "both": "ours",
            "new-here": "ours",
            "there": "theirs",
            "new-there": "theirs",
        }
        assert context()[-1] == "said here" and holding(ours, "said there") == ["agent:main:telegram:dm:1001"]
        assert context("agent:main:telegram:dm:1002") == ["anew"]
        enabled = {job["name"]: job["enabled"] for job in stored(file)["jobs"]}
        assert enabled == {"Morning brief": True, "ran-there": False, "added": True}
        assert not list(home.glob(".clawdbot.*")) and not list(ours.glob("credentials/*"))
        move_in()
