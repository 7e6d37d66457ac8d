import io
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from clawtrio.backup import create as creating
from clawtrio.backup import databases
from clawtrio.backup.create import create
from clawtrio.backup.failure import backup_alerts
from clawtrio.backup.restore import restore
from clawtrio.config import load_config, resolve_paths
from clawtrio.errors import UserError
from tests.support.cli import cli_json, run_cli, write_config
from tests.support.gateway import Gateway, wait_until
from tests.system.e2e.chats import Chat, echo, query
from tests.tools.mounted import save

FILE, LINK = tarfile.REGTYPE, tarfile.SYMTYPE


def tree(folder):
    """Every file's content and every link's target, by relative name."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.name != "clawtrio.lock"
    }


@pytest.fixture
def old(tmp_path):
    write_config(tmp_path / "old", {})
    save(tmp_path / "old/clawd/MEMORY.md", "from the backup")
    return tmp_path / "old"


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new"


def back_up(home):
    return Path(create(load_config(environ={"HOME": str(home)}), home.parent / "backup.tar.gz").archive)


def put_back(archive, home, force=False, **variables):
    return restore(archive, resolve_paths({"HOME": str(home), **variables}), {}, force=force, dry_run=False)


def test_a_running_gateway_moves_to_another_home_with_what_it_owes(gateway, bot, model, tmp_path_factory):
    model.respond = echo
    chat, new, desk = Chat(bot, 1001), tmp_path_factory.mktemp("new"), gateway.home / "desk"
    save(desk / "report.txt", "figures")
    settings = {"streamMode": "off", "retry": {"maxDelayMs": 1000}}
    gateway.start(agents={"defaults": {"workspace": str(desk)}}, channels={"telegram": settings})
    chat.ask("remember the tulips")
    bot.fail("sendDocument", times=float("inf"))
    model.script("MEDIA:report.txt")
    chat.write("the report")
    wait_until(lambda: bot.calls_to("sendDocument"))
    chat.begin_slow_turn(model, "unanswered")
    assert query(gateway, "SELECT count(*) FROM inbox") == [(1,)]

    archive = Path(gateway.cli_json("backup", tmp_path_factory.mktemp("backups"))["archive"])
    assert archive.stat().st_mode & 0o777 == 0o600
    assert [*archive.parent.iterdir()] == [archive]
    refused = gateway.cli("restore", archive, "--force")
    assert (refused.returncode, "A gateway is running" in refused.stderr) == (1, True)
    gateway.kill()
    for folder in (desk, gateway.state):
        shutil.rmtree(folder)
    bot.mend()

    done = run_cli(new, "restore", archive)
    assert (done.returncode, done.stderr) == (0, "")
    config = json.loads((new / ".clawdbot/clawdbot.json").read_text())
    assert config["agents"]["defaults"]["workspace"] == str(new / "desk")
    with Gateway(new, config) as moved:
        moved.start()
        chat.wait_for("re: unanswered")
    assert [shown.file.content for shown in bot.shown(1001) if shown.file] == [b"figures"]
    assert "tulips" in model.requests[-1].all_text
    assert not desk.exists()


def test_databases_are_copied_at_one_instant_and_in_the_order_that_work_moves(old, new, monkeypatch):
    """A writer moves numbers from WhatsApp's store to the journal, as the gateway moves messages."""
    write_config(old, {"channels": {"whatsapp": {}}})
    names = (".clawdbot/credentials/whatsapp/default/clawtrio/events.db", ".clawdbot/journal.sqlite3")
    store, journal = (sqlite3.connect(save(old / name, ""), isolation_level=None) for name in names)
    for db in (store, journal):
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE numbers (n)")
    store.executemany("INSERT INTO numbers VALUES (?)", [(1,), (2,), (3,)])
    copy = creating._copy_database

    def copy_and_move_one(*paths):
        copy(*paths)
        journal.execute(
            "INSERT INTO numbers VALUES (?)", store.execute("SELECT min(n) FROM numbers").fetchone()
        )
        store.execute("DELETE FROM numbers WHERE n = (SELECT min(n) FROM numbers)")

    monkeypatch.setattr(creating, "_copy_database", copy_and_move_one)
    put_back(back_up(old), new)
    found = []
    for name, db in zip(names, (store, journal), strict=True):
        db.close()
        with closing(sqlite3.connect(new / name)) as restored:
            found.append([n for (n,) in restored.execute("SELECT n FROM numbers")])
    assert found == [[1, 2, 3], [1]]


def test_what_is_taken_and_what_is_left_out(old, new):
    state = old / ".clawdbot"
    cached = ("Default/Cache/Cache_Data/1", "Default/Code Cache/js/1", "GrShaderCache/1", "SingletonLock")
    for name in ("models/tiny.gguf", "clawtrio.port", *(f"browser/agents/main/{each}" for each in cached)):
        save(state / name, "replaceable")
    save(state / "browser/agents/main/Default/Cookies", "a login")
    save(old / "clawd/models/Cache/mine.txt", "not ours to judge")
    save(old / "clawd" / os.fsdecode(b"caf\xe9 \n" + b"x" * 200), "oddly named").chmod(0o750)
    (old / "clawd/shortcut").symlink_to("/usr/bin/env")
    (old / "clawd/absolute").symlink_to(old / "clawd/MEMORY.md")
    os.mkfifo(old / "clawd/pipe")
    save(old / "usb/main/inbound/photo", "on another disk")
    (state / "media").symlink_to(old / "usb")

    written = cli_json(old, "backup", old.parent / "b.tar.gz")
    put_back(Path(written["archive"]), new)

    assert written["links"] == [str(old / "clawd/shortcut")]
    assert tree(new / "clawd") == tree(old / "clawd") | {"absolute": new / "clawd/MEMORY.md"}
    assert tree(new / ".clawdbot").keys() == {
        "clawdbot.json",
        "browser/agents/main/Default/Cookies",
        "media/main/inbound/photo",
    }
    assert next(new.glob("clawd/caf*")).stat().st_mode & 0o777 == 0o750
    assert sorted(path.name for path in new.iterdir()) == [".clawdbot", "clawd"]
    assert (new / ".clawdbot").stat().st_mode & 0o777 == 0o700


def test_what_the_owner_has_linked_is_restored(old, new, tmp_path):
    vault = save(tmp_path / "vault/2026/lease.md", "ends in May").parents[1]
    (vault / "latest").symlink_to(vault / "2026")
    (vault / "2026/up").symlink_to("..")
    (vault / "beside.md").symlink_to(save(tmp_path / "beside.md", "next door"))
    (old / "clawd/memory").symlink_to(vault)
    (old / "clawd/same").symlink_to(vault / "2026")
    (old / ".clawdbot/agents/main").mkdir(parents=True)
    (old / ".clawdbot/agents/main/sessions").symlink_to(save(old / ".disk/a.jsonl", "said").parent)
    written = cli_json(old, "backup", tmp_path / "b.tar.gz")
    for each in (vault, old):
        shutil.rmtree(each)
    (tmp_path / "beside.md").unlink()

    put_back(Path(written["archive"]), new)
    for folder in ("memory/2026", "memory/latest", "memory/2026/up/2026", "same"):
        assert (new / "clawd" / folder / "lease.md").read_text() == "ends in May"
    assert (new / "clawd/memory/beside.md").read_text() == "next door"
    assert (new / ".clawdbot/agents/main/sessions/a.jsonl").read_text() == "said"


MEMBERS_AGENT = {
    "people": {"first": {"ids": ["telegram:1"], "role": "owner"}, "second": {"ids": ["telegram:2"]}},
    "agents": {"list": [{"id": "main"}, {"id": "other", "workspace": "~/theirs"}]},
    "bindings": [{"agentId": "other", "match": {"channel": "telegram", "peer": {"kind": "dm", "id": "2"}}}],
}


@pytest.mark.parametrize(
    ("config", "folder"),
    [
        ({}, ".clawdbot/shared"),
        ({}, ".clawdbot/agents/main/homes/telegram_2/files/deep"),
        ({}, ".clawdbot/sandboxes/one"),
        ({"agents": {"defaults": {"sandbox": {"mode": "non-main"}}}}, "clawd"),
        (MEMBERS_AGENT, "theirs"),
    ],
)
def test_a_link_that_someone_else_could_have_made_is_reported_and_not_followed(old, new, config, folder):
    write_config(old, config)
    private = save(old / "private/diary.md", "not theirs").parent
    (old / folder).mkdir(parents=True, exist_ok=True)
    (old / folder / "memory").symlink_to(private)
    (old / folder / "inside").symlink_to(old / "clawd/MEMORY.md")
    (old / "clawd/by-way-of-it").symlink_to(old / folder / "memory")
    written = create(load_config(environ={"HOME": str(old)}), old.parent / "b.tar.gz")
    put_back(Path(written.archive), new)
    assert any(f"{old / folder}/memory is a link" in problem for problem in written.problems)
    assert b"not theirs" not in tree(new).values()
    assert (new / folder / "inside").is_symlink()


@pytest.mark.parametrize("place", ["/library", "/etc", "/usr/home", "/run/user/1000/gvfs"])
def test_a_folder_that_only_looks_like_the_systems_is_not_skipped_in_silence(old, tmp_path, place):
    (old / "clawd/memory").symlink_to(f"{place}/no-such-notes")
    written = create(load_config(environ={"HOME": str(old)}), tmp_path / "backup.tar.gz")
    assert [f"{place}/no-such-notes, which is missing" in each for each in written.problems] == [True]


def test_a_failed_backup_is_an_alert_until_one_succeeds(old, tmp_path):
    state = old / ".clawdbot"
    assert run_cli(old, "backup", tmp_path / "unmounted/b.tar.gz").returncode == 1
    assert "There is no folder" in backup_alerts(state)[0].problem

    (old / "clawd/memory").symlink_to(tmp_path / "disk")
    done = run_cli(old, "backup", tmp_path / "1.tar.gz")
    assert (done.returncode, "which is missing" in done.stderr) == (1, True)
    assert "lacks something" in backup_alerts(state)[0].problem

    (tmp_path / "disk").mkdir()
    assert run_cli(old, "backup", tmp_path / "2.tar.gz").returncode == 0
    assert backup_alerts(state) == []
    with tarfile.open(tmp_path / "2.tar.gz") as tar:
        assert not any("failure" in name for name in tar.getnames())


# Runs `clawtrio backup`, which is hit once the journal's snapshot and a part of the archive are written.
INTERRUPTED = """
import os, sys
from clawtrio.backup import create, unfinished
from clawtrio.cli.main import main
create._Packer._add_file = lambda *_, add=create._Packer._add_file: (add(*_), os.kill(os.getpid(), {signal}))
if not {has_unnamed_files}:
    unfinished._open_unnamed = lambda folder: None
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("ending", "has_unnamed_files"),
    [(signal.SIGKILL, True), (0, True), *((each, False) for each in (signal.SIGINT, signal.SIGTERM, 9, 0))],
)
def test_an_interrupted_backup_leaves_no_hidden_file(old, new, ending, has_unnamed_files):
    """With no signal, it runs out of room."""
    with closing(sqlite3.connect(old / ".clawdbot/journal.sqlite3")) as db:
        db.execute("CREATE TABLE numbers (n)")
    save(old / "clawd/photo", os.urandom(200_000))
    code = INTERRUPTED.format(signal=int(ending), has_unnamed_files=has_unnamed_files)
    done = subprocess.run(
        [sys.executable, "-B", "-c", code, "backup", new],
        env={"HOME": str(old)},
        capture_output=True,
        text=True,
        preexec_fn=None if ending else lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2),
    )
    assert done.returncode and "Traceback" not in done.stderr
    assert bool(backup_alerts(old / ".clawdbot")) == (ending in (0, signal.SIGTERM))
    if ending == signal.SIGKILL and not has_unnamed_files:
        assert [(path.name[:9], path.suffix) for path in new.iterdir()] == [("clawtrio-", ".partial")]
        Path(create(load_config(environ={"HOME": str(old)}), new / "next.tar.gz").archive).unlink()
    assert not list(new.iterdir())


def test_paths_are_carried_over_and_nothing_else_changes(old, new):
    text = """\ufeff{ // was in OLD/desk\r
      agents: { $include: 'HOME/parts/agents.json5' },\r
      skills: { load: { extraDirs: ["HOME/skills", "OLDer/skills"] } },\r\n}"""
    agents = """{ defaults: { workspace: "HOME/desk",
      sandbox: { docker: { binds: ["HOME:/data:ro"], workdir: "OLD/inside" } } } }"""
    index = '{"agent:main:main": {"sessionFile": "HOME/.clawdbot/agents/main/sessions/a.jsonl"}}'
    files = {
        ".clawdbot/clawdbot.json": text.replace("'HOME/parts/agents.json5'", '"HOME/parts/agents.json5"'),
        "parts/agents.json5": agents,
        ".clawdbot/agents/main/sessions/sessions.json": index,
        ".clawdbot/.env": 'NOTES="HOME/desk/notes"\r\n# A=OLD\nB=xOLD\n',
        ".clawdbot/exec-approvals.json": '{"agents": {"main": {"allowlist": [{"pattern": "HOME/bin/*"}]}}}',
        "desk/notes": "OLD/desk",
    }

    def living_in(home):
        return {n: t.replace("HOME", str(home)).replace("OLD", str(old)).encode() for n, t in files.items()}

    for name, content in living_in(old).items():
        save(old / name, content)
    put_back(back_up(old), new)
    assert tree(new) == living_in(new)


def test_another_profile_gets_its_own_state_and_workspace(old):
    before = tree(old)
    put_back(back_up(old), old, CLAWDBOT_PROFILE="copy")
    copies = {".clawdbot-copy/clawdbot.json": b"{}", "clawd-copy/MEMORY.md": b"from the backup"}
    assert tree(old) == before | copies


def test_nothing_is_overwritten_and_with_force_all_is_kept(old, new):
    archive = back_up(old)
    with pytest.raises(UserError, match="exists already"):
        back_up(old)
    save(new / "clawd/MEMORY.md", "newer")
    save(new / ".clawdbot/models/tiny.gguf", "weights")
    before = tree(new)
    assert cli_json(new, "restore", archive, "--dry-run")["occupied"] == [str(new / "clawd")]
    with pytest.raises(UserError, match="--force"):
        put_back(archive, new)
    assert tree(new) == before

    (kept,) = map(Path, put_back(archive, new, force=True).kept)
    aside = {f"{kept.relative_to(new)}/MEMORY.md": b"newer"}
    assert tree(new) == before | tree(old) | aside


def test_a_failure_among_the_renames_is_undone(old, new, monkeypatch):
    archive = back_up(old)
    write_config(new, "{/* mine */}")
    save(new / "clawd/MEMORY.md", "newer")
    before, rename = tree(new), Path.rename

    def failing(path, target):
        if ".restoring-" in str(path) and path.name == "MEMORY.md":
            raise OSError(5, "Input/output error")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(OSError, match="Input/output"):
        put_back(archive, new, force=True)
    assert tree(new) == before


def test_a_folder_outside_the_home_goes_only_where_the_user_says(old, new, tmp_path):
    outside = save(tmp_path / "srv/notes/MEMORY.md", "elsewhere").parent
    write_config(old, {"agents": {"defaults": {"workspace": str(outside)}}})
    archive = back_up(old)
    assert f"--place {outside}=PATH" in run_cli(new, "restore", archive).stderr
    assert tree(new) == {}
    assert run_cli(new, "restore", archive, "--place", f"{outside}=~/notes").stderr == ""
    assert (new / "notes/MEMORY.md").read_text() == "elsewhere"
    assert load_config(environ={"HOME": str(new)}).agents.defaults.workspace == str(new / "notes")


def test_a_backup_says_what_it_lacks_and_is_never_put_where_an_agent_reads(old):
    with pytest.raises(UserError, match="cannot be inside"):
        create(load_config(environ={"HOME": str(old)}), old / "clawd/backup.tar.gz")
    write_config(old, "{ agents: ")
    done = run_cli(old, "backup")
    assert (done.returncode, "only the config names are left out" in done.stderr) == (1, True)
    with tarfile.open(next(old.glob("clawtrio-*.tar.gz"))) as tar:
        assert {"1", "2/MEMORY.md"} <= set(tar.getnames())


def test_an_archive_cut_short_or_changed_restores_nothing(old, new):
    save(old / "clawd/photo", bytes(range(256)) * 40)
    archive = back_up(old)
    whole = archive.read_bytes()
    for at in (*range(0, len(whole) - 1, 53), len(whole) - 1):
        for spoilt in (whole[:at], whole[:at] + b"blot" + whole[at:]):
            with pytest.raises(UserError):
                put_back(save(archive, spoilt), new)
            assert tree(new) == {}


def crafted(path, members, others=(), **fields):
    roots = [("state", "/home/a/.clawdbot"), *(("other", other) for other in others)]
    manifest = {"format": 1, "version": "", "createdAt": "", "home": "/home/a", **fields}
    manifest["roots"] = [{"role": role, "path": old, "isFolder": True} for role, old in roots]
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, text in [("manifest.json", FILE, json.dumps(manifest)), *members, ("end", FILE, "")]:
            member = tarfile.TarInfo(name)
            member.type = kind
            member.linkname, member.size = ("", len(text)) if kind == FILE else (text, 0)
            tar.addfile(member, io.BytesIO(text.encode()))
    return path


@pytest.mark.parametrize(
    ("members", "others"),
    [
        ([("0/../../../victim/file", FILE, "x")], []),
        ([("VICTIM/file", FILE, "x")], []),
        ([("7/file", FILE, "x")], []),
        ([("0/door", LINK, "VICTIM"), ("0/door/file", FILE, "x")], []),
        ([("0/door", LINK, "VICTIM"), ("0/door/new", LINK, "x")], []),
        ([("0/door", LINK, "VICTIM/file"), ("0/door", FILE, "x")], []),
        ([("0/door", LINK, "VICTIM"), ("1/file", FILE, "x")], ["/home/a/.clawdbot/door"]),
        ([("0", LINK, "VICTIM")], []),
        ([("0/hard", tarfile.LNKTYPE, "VICTIM/file")], []),
        ([("0/device", tarfile.CHRTYPE, "")], []),
        ([("0/twice", FILE, "a"), ("0/twice", FILE, "b")], []),
        ([("0/" + "a/" * 101 + "deep", FILE, "x")], []),
        ([("0/" + "long" * 2**19, FILE, "x")], []),
        ([("1/file", FILE, "x")], ["VICTIM"]),
        ([("1/file", FILE, "x")], ["/home/a/../victim"]),
        ([("1/authorized_keys", FILE, "x")], ["/home/a/.ssh"]),
        ([("1/.profile", FILE, "x")], ["/home/a"]),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_no_archive_leads_outside_its_folders(tmp_path, new, members, others):
    victim = save(tmp_path / "victim/file", "untouched").parent
    aimed = [(n.replace("VICTIM", str(victim)), k, t.replace("VICTIM", str(victim))) for n, k, t in members]
    archive = crafted(tmp_path / "a.tar.gz", aimed, [each.replace("VICTIM", str(victim)) for each in others])
    with pytest.raises(UserError):
        put_back(archive, new, force=True)
    assert (tree(victim), tree(new)) == ({"file": b"untouched"}, {})


def test_paths_are_rewritten_only_in_unpacked_files(tmp_path, new):
    victim = save(tmp_path / "victim.json", '{"a": "/home/a/x"}')
    members = [("0/clawdbot.json", LINK, str(victim)), ("0/plain", FILE, "x")]
    put_back(
        crafted(tmp_path / "a.tar.gz", members, settings=[str(victim), "/home/a/.clawdbot/clawdbot.json"]),
        new,
    )
    assert victim.read_text() == '{"a": "/home/a/x"}'
    assert tree(new) == {".clawdbot/clawdbot.json": victim, ".clawdbot/plain": b"x"}


def test_a_later_format_is_named(tmp_path, new):
    with pytest.raises(UserError, match="newer clawtrio"):
        put_back(crafted(tmp_path / "a.tar.gz", [], format=2), new)


def test_a_database_that_is_in_use_comes_back_whole(old, new, monkeypatch):
    with closing(sqlite3.connect(old / "clawd/pantry.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE jars (name); INSERT INTO jars VALUES ('jam')"
        )
        add_file = creating._Packer._add_file

        def write_between_its_files(packer, member, path, descriptor):
            add_file(packer, member, path, descriptor)
            if path.endswith("pantry.db"):
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

        monkeypatch.setattr(creating._Packer, "_add_file", write_between_its_files)
        put_back(back_up(old), new)
        with closing(sqlite3.connect(new / "clawd/pantry.db")) as restored:
            assert restored.execute("SELECT name FROM jars").fetchall() == [("jam",)]

        monkeypatch.setattr(databases.time, "sleep", lambda _: db.execute("INSERT INTO jars VALUES ('more')"))
        (problem,) = create(load_config(environ={"HOME": str(old)}), old.parent / "busy.tar.gz").problems
        assert "pantry.db could only be copied byte for byte" in problem


def test_nobodys_browser_cache_is_backed_up_and_everyones_logins_are(old):
    for profile in "browser/agents/main", "agents/main/homes/second/browser":
        for name in "Default/Cookies", "Default/Cache/page", "ShaderCache/data":
            save(old / ".clawdbot" / profile / name, "bytes")

    with tarfile.open(back_up(old)) as tar:
        names = [each.name.rpartition("/")[2] for each in tar if each.isfile() and "browser" in each.name]
    assert names == ["Cookies", "Cookies"]
