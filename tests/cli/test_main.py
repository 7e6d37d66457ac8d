import errno
import os
import subprocess
import sys

import pytest

from clawtrio import __version__
from clawtrio.cli import route
from clawtrio.cli.main import COMMANDS, main
from clawtrio.cli.output import print_table
from clawtrio.errors import CannotStart, UserError
from tests.support.cli import COMMAND, adapter_modules, clean_env, cli_json, run_cli, write_config

ROUTE = ["route", "--channel", "telegram"]


def test_version(tmp_path):
    assert run_cli(tmp_path, "--version").stdout == f"clawtrio {__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_has_help(tmp_path, name):
    done = run_cli(tmp_path, name, "--help")
    assert done.returncode == 0
    assert done.stdout.startswith(f"usage: clawtrio {name}")


def test_a_mistyped_command_gets_a_suggestion(tmp_path):
    done = run_cli(tmp_path, "rout")
    assert done.returncode == 2
    assert "Did you mean 'route'?" in done.stderr


@pytest.mark.parametrize(("flags", "profile"), [(["--profile", "shop"], "shop"), (["--dev"], "dev")])
def test_a_profile_has_its_own_state_directory(tmp_path, flags, profile):
    write_config(tmp_path, {"agents": {"list": [{"id": "ordinary"}]}})
    write_config(tmp_path, {"agents": {"list": [{"id": "profiled"}]}}, state=f".clawdbot-{profile}")
    assert cli_json(tmp_path, *flags, *ROUTE)["agentId"] == "profiled"


@pytest.mark.parametrize(("before", "port"), [({}, "19001"), ({"CLAWDBOT_GATEWAY_PORT": "4000"}, "4000")])
def test_dev_has_its_own_port_unless_one_is_set(monkeypatch, before, port):
    monkeypatch.setattr(os, "environ", dict(before))
    monkeypatch.setattr(route, "run", lambda args: None)
    assert main(["--dev", *ROUTE]) == 0
    assert os.environ["CLAWDBOT_GATEWAY_PORT"] == port


def test_a_profile_name_is_not_a_path(tmp_path):
    done = run_cli(tmp_path, "--profile", "../other", *ROUTE)
    assert done.returncode == 2
    assert "letters, digits" in done.stderr


def test_a_broken_config_is_an_error_on_stderr(tmp_path):
    path = write_config(tmp_path, "{\n  bindings: [,\n}")
    done = run_cli(tmp_path, *ROUTE, "--json")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert str(path) in done.stderr


def fail_with(monkeypatch, error):
    def run(args):
        raise error

    monkeypatch.setattr(route, "run", run)


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (UserError("Mend\x1b it."), 1, "clawtrio: Mend\\x1b it.\n"),
        (
            ExceptionGroup("", [ExceptionGroup("", [CannotStart("No.")]), CannotStart("No.")]),
            78,
            "clawtrio: No.\n",
        ),
        (
            OSError(errno.ENOSPC, "No space left on device", "/x"),
            1,
            "clawtrio: /x: No space left on device\n",
        ),
        (
            PermissionError(errno.EACCES, "Permission denied", "/x"),
            1,
            "clawtrio: /x: permission denied. Check its owner and mode, and those of its folder.\n",
        ),
        (TimeoutError(), 1, "clawtrio: TimeoutError\n"),
        (BaseExceptionGroup("", [KeyboardInterrupt()]), 130, ""),
    ],
)
def test_an_expected_failure_is_one_message_and_a_status(monkeypatch, capsys, error, status, said):
    fail_with(monkeypatch, error)
    assert main(ROUTE) == status
    assert capsys.readouterr() == ("", said)


def test_a_bug_is_not_hidden_behind_an_expected_failure(monkeypatch):
    fail_with(monkeypatch, ExceptionGroup("both", [UserError("No."), KeyError("bug")]))
    with pytest.raises(ExceptionGroup, match="both"):
        main(ROUTE)


@pytest.mark.parametrize("arguments", [ROUTE, ["--help"]])
def test_a_closed_pipe_ends_quietly(tmp_path, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [COMMAND, *arguments], env=clean_env(tmp_path), stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_that_cannot_show_a_character_gets_its_escape(tmp_path):
    done = run_cli(tmp_path, *ROUTE, "--peer", "group:李", env={"PYTHONIOENCODING": "ascii"})
    assert "group:\\u674e" in done.stdout


def test_route_loads_neither_trio_nor_other_commands(tmp_path):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "clawtrio", *ROUTE],
        env=clean_env(tmp_path),
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "clawtrio._fastroute" in loaded
    assert not loaded & {"trio", "asyncio", "sqlite3", "clawtrio.app"}
    assert not adapter_modules(loaded)


def test_table_columns_line_up_under_wide_characters(capsys):
    print_table(["Name", "N"], [["李雷雷", 1], [None, 22]])
    assert capsys.readouterr().out == "Name    N\n李雷雷  1\n        22\n"
