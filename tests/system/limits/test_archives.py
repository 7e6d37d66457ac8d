"""Backups at their limit and just past it. Whatever `backup` writes, `restore` takes."""
# ruff: noqa: F811

import json
import tarfile

import pytest

from clawtrio.backup import archive, create
from clawtrio.backup.restore import restore
from clawtrio.config import load_config, resolve_paths
from clawtrio.errors import UserError
from tests.support.cli import write_config
from tests.system.storage.test_backup import FILE, LINK, crafted, new, old, put_back, tree  # noqa: F401
from tests.tools.mounted import save

MIB = 2**20
pytestmark = pytest.mark.usefixtures("no_syncs")


@pytest.fixture
def no_syncs(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def back_up(home):
    return create.create(load_config(environ={"HOME": str(home)}), home.parent / "backup.tar.gz")


def assert_refused(file, home, said):
    for dry_run in True, False:
        with pytest.raises(UserError, match=said):
            restore(file, resolve_paths({"HOME": str(home)}), {}, force=True, dry_run=dry_run)
    assert tree(home) == {}


@pytest.mark.limit("Storage: Depth of folders in a backup")
def test_depth(old, new, tmp_path):
    deepest, too_deep = "a/" * 99 + "file", "a/" * 100 + "file"
    assert_refused(
        crafted(tmp_path / "deep", [(f"0/{too_deep}", FILE, "")]), new, "more than 100 folders deep"
    )
    for name in deepest, too_deep:
        save(old / "clawd" / name, "")
    (warning,) = back_up(old).problems
    put_back(tmp_path / "backup.tar.gz", new)
    assert "more than 100 folders deep" in warning and tree(new / "clawd").keys() == {"MEMORY.md", deepest}


@pytest.mark.limit("Storage: An archive's manifest, and each header")
def test_a_manifest(new, tmp_path):
    with tarfile.open(crafted(tmp_path / "small", [])) as tar:
        room = MIB - tar.next().size
    members = [("0/file", FILE, "")]
    assert_refused(crafted(tmp_path / "large", members, version="v" * (room + 1)), new, "1,048,576 bytes")
    put_back(crafted(tmp_path / "fits", members, version="v" * room), new)
    assert tree(new) == {".clawdbot/file": b""}


@pytest.mark.limit("Storage: An archive's manifest, and each header")
def test_a_header(new, tmp_path):
    def with_header(size):
        source = crafted(tmp_path / "plain", [("0/file", FILE, "")])
        with tarfile.open(source) as plain, tarfile.open(tmp_path / "padded", "w:gz") as padded:
            for member in plain:
                member.pax_headers = {"comment": "c" * (size - len(f"{size} comment=\n"))}
                padded.addfile(member, plain.extractfile(member))
        return tmp_path / "padded"

    assert_refused(with_header(MIB + 1), new, "header is larger than 1,048,576 bytes")
    put_back(with_header(MIB), new)
    assert tree(new) == {".clawdbot/file": b""}


def with_folders(home, names):
    folders = [str(save(home / name / "file", "").parent) for name in names]
    write_config(home, {"skills": {"load": {"extraDirs": folders}}})


@pytest.mark.limit("Storage: An archive's manifest, and each header")
def test_no_backup_is_written_whose_manifest_is_too_large(old):
    with_folders(old, [f"{'a' * 250}/" * 12 + str(number) for number in range(350)])
    with pytest.raises(UserError, match="1,048,576 bytes"):
        back_up(old)
    assert [*old.parent.iterdir()] == [old]


@pytest.mark.limit("Storage: Places in an archive; links")
def test_places(old, new, tmp_path):
    others = [f"/home/a/{number}" for number in range(1000)]
    assert_refused(crafted(tmp_path / "many", [], others), new, "more than 1,000 places")
    # The state, the config file and the workspace are three.
    with_folders(old, map(str, range(998)))
    with pytest.raises(UserError, match="1,001 places"):
        back_up(old)
    with_folders(old, map(str, range(997)))
    assert len(back_up(old).roots) == 1000
    put_back(tmp_path / "backup.tar.gz", new)
    assert len([*new.glob("*/file")]) == 997
    assert json.loads((new / ".clawdbot/clawdbot.json").read_text())["skills"]["load"]["extraDirs"] == [
        str(new / str(number)) for number in range(997)
    ]


@pytest.mark.limit("Storage: Places in an archive; links")
def test_links(old, new, tmp_path, monkeypatch):
    for module in archive, create:
        assert module.MAX_LINKS == 100_000
        monkeypatch.setattr(module, "MAX_LINKS", 1000)
    links = [(f"0/{number}", LINK, "target") for number in range(1001)]
    assert_refused(crafted(tmp_path / "many", links), new, "more than 1,000 links")
    for number in range(1002):
        (old / f"clawd/{number}").symlink_to("MEMORY.md")
    (warning,) = back_up(old).problems
    put_back(tmp_path / "backup.tar.gz", new)
    assert "more than 1,000 links" in warning
    assert sum(path.is_symlink() for path in (new / "clawd").iterdir()) == 1000
    assert (new / "clawd/MEMORY.md").read_text() == "from the backup"
