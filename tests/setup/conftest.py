"""Commands run in this process, in a scratch home, where systemd's programs only record their calls."""

import io
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from clawtrio.cli.main import main
from clawtrio.setup import service
from tests.support.cli import clean_env
from tests.system.e2e.conftest import gateway, model  # noqa: F401

RECORDER = """#!/bin/sh
echo "${0##*/} $*" >> "$HOME/calls"
case "$*" in
    *restart*) if [ -f "$HOME/refuse" ]; then echo "Job failed" >&2; exit 1; fi ;;
    *show-user*) if [ -f "$HOME/linger" ]; then echo Linger=yes; else echo Linger=no; fi ;;
    *show*) if [ -f "$HOME/shown" ]; then cat "$HOME/shown"; fi ;;
esac
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    for name in ("install", "rm", "cat"):
        (programs / name).symlink_to(shutil.which(name))
    for name, script in {"systemctl": RECORDER, "loginctl": RECORDER, "sudo": '#!/bin/sh\n"$@"\n'}.items():
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    environment = clean_env(tmp_path, PATH=str(programs))
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(service, "SYSTEM_UNITS", tmp_path / "system")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(home, monkeypatch, capsys):
    def cli(*arguments, answers=(), status=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{answer}\n" for answer in answers)))
        returned = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert returned == status, out + err
        assert status or not sys.stdin.read(), f"some answers were not asked for:\n{out}"
        return SimpleNamespace(out=out, err=err)

    return cli
