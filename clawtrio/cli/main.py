"""Lists the commands, runs one, and turns its failures into a message and a status."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence

from clawtrio.cli.output import print_error
from clawtrio.errors import UserError
from clawtrio.net.network import use_network

COMMANDS = {
    "gateway": "run the gateway, manage its service, or call its API",
    "onboard": "set up a model, a channel, the owner and the service",
    "doctor": "find what is wrong with the set-up, and say how to fix it",
    "chat": "talk to an agent in the terminal",
    "dashboard": "print a link that signs a browser in to the web chat and dashboard",
    "agent": "send one message to an agent and print its answer",
    "status": "show what the running gateway is doing",
    "health": "check that the gateway and its accounts are up",
    "logs": "print the gateway's log",
    "why": "show what became of the latest messages, step by step",
    "route": "show which agent and session a message would reach, and why",
    "agents": "list, add and delete agents",
    "sessions": "list the stored conversations",
    "memory": "search the notes, conversations and documents; show and rebuild their index",
    "channels": "show the accounts' state; link and unlink a phone",
    "message": "send a message to a chat",
    "people": "list, add, link and remove the people of the household, and set their roles",
    "pairing": "list, approve and revoke senders",
    "queue": "list, retry and drop parked messages and replies",
    "config": "read, change and check the config",
    "models": "list and check the models, and store their keys",
    "usage": "show tokens and cost by agent, sender and day",
    "skills": "list, install and remove skills",
    "mcp": "add, list and sign in to MCP servers",
    "sandbox": "list, explain and recreate the agents' containers",
    "cron": "list, add, run and remove timed jobs",
    "devices": "list, approve and revoke API clients",
    "nodes": "list the connected nodes, and run commands on them",
    "node": "make this machine a node of a gateway",
    "import": "move in from OpenClaw, with its accounts, conversations, keys and jobs",
    "update": "upgrade clawtrio, and go back if the new version does not work",
    "backup": "write the state and the workspaces to an archive",
    "restore": "unpack a backup",
    "journal": "check the journal, and rebuild a damaged one",
    "completion": "print a shell completion script",
}

# The garbage collector's threshold. Imports or a few turns exceed Python's, and it would run in vain.
_OBJECTS_BETWEEN_COLLECTIONS = 5000


def main(argv: Sequence[str] | None = None) -> int:
    # Python's last search for garbage is a tenth of a short command, and frees what the exit frees anyway.
    atexit.register(gc.freeze)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        finally:
            # A closed pipe or a full disk would otherwise surface only as the interpreter exits.
            print(end="", flush=True)
    except BaseException as error:
        failures = list(_leaves(error))
        if not all(
            isinstance(each, UserError | OSError | KeyboardInterrupt | SystemExit) for each in failures
        ):
            raise
        return _report(failures)


def _run(argv: Sequence[str]) -> int:
    use_network(_environment)
    # The service runs this line, which needs no parsing. The parser would hold memory for good.
    if list(argv) == ["gateway"]:
        from clawtrio.cli.serve import run_gateway

        run_gateway()
        return 0

    from clawtrio.cli.command_line import run_command

    return run_command(COMMANDS, argv)


def _environment() -> Mapping[str, str]:
    """The variables as the config sees them. Those of the `.env` files hold even if the config is broken."""
    from clawtrio.config.loader import load_config, locate
    from clawtrio.config.tree import Report

    try:
        return load_config().environment
    except UserError:
        return locate(os.environ, Report())[1]


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def _report(failures: list[BaseException]) -> int:
    # Sibling tasks often fail for one cause, which is worth saying once.
    outcomes = dict(map(_outcome, failures))
    for message in filter(None, outcomes):
        print_error(message)
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return max(outcomes.values())


def _outcome(failure: BaseException) -> tuple[str, int]:
    match failure:
        case UserError():
            return str(failure), failure.exit_code
        case SystemExit(code=int() | None as code):
            return "", code or 0
        case KeyboardInterrupt():
            return "", 128 + signal.SIGINT
        case BrokenPipeError():
            return "", 128 + signal.SIGPIPE
        case PermissionError(filename=path) if path:
            return f"{path}: permission denied. Check its owner and mode, and those of its folder.", 1
        case OSError(strerror=str(reason), filename=path):
            return (f"{path}: {reason}" if path else reason), 1
        case _:
            return str(failure) or type(failure).__name__, 1
