"""Parses the command line, and imports and runs only the command that it names."""

import argparse
import importlib
import os
import re
from collections.abc import Mapping, Sequence

from clawtrio import __version__

DEV_PORT = "19001"


def run_command(commands: Mapping[str, str], argv: Sequence[str]) -> int:
    parser = _top_parser(commands)
    top = parser.parse_args(argv)
    if not top.command:
        parser.print_help()
        return 0
    name, *arguments = top.command
    if name not in commands:
        import difflib

        hint = "".join(f" Did you mean '{near}'?" for near in difflib.get_close_matches(name, commands, 1))
        parser.error(f"there is no command '{name}'.{hint} 'clawtrio --help' lists them.")

    if top.dev:
        os.environ["CLAWDBOT_PROFILE"] = "dev"
        os.environ.setdefault("CLAWDBOT_GATEWAY_PORT", DEV_PORT)
    elif top.profile:
        os.environ["CLAWDBOT_PROFILE"] = top.profile

    command = importlib.import_module(f"clawtrio.cli.{name}")
    command_parser = argparse.ArgumentParser(prog=f"clawtrio {name}", description=commands[name])
    command.configure(command_parser)
    return command.run(command_parser.parse_args(arguments)) or 0


def _top_parser(commands: Mapping[str, str]) -> argparse.ArgumentParser:
    width = max(map(len, commands))
    listing = "\n".join(f"  {name:{width}}  {summary}" for name, summary in commands.items())
    parser = argparse.ArgumentParser(
        prog="clawtrio",
        usage="clawtrio [--profile NAME | --dev] COMMAND ...",
        description="A gateway between your chat accounts and your agents.",
        epilog=f"commands:\n{listing}\n\n'clawtrio COMMAND --help' describes each.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"clawtrio {__version__}")
    profile = parser.add_mutually_exclusive_group()
    profile.add_argument("--profile", metavar="NAME", type=_profile, help="keep state in ~/.clawdbot-NAME")
    profile.add_argument("--dev", action="store_true", help=f"use the profile 'dev' and port {DEV_PORT}")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _profile(text: str) -> str:
    name = text.strip()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise argparse.ArgumentTypeError("it names a folder, so use up to 64 letters, digits, '-' and '_'")
    return name
