"""`clawtrio nodes`: pair the gateway's nodes, and run commands on them."""

import argparse
import shlex
import sys
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from clawtrio.cli import remote
from clawtrio.cli.options import whole_number
from clawtrio.cli.output import print_error, print_json, print_table, print_text, printable
from clawtrio.errors import UserError

if TYPE_CHECKING:
    from clawtrio.gateway.client import Client

_Action = Callable[["Client", argparse.Namespace], int | None]
_MARGIN_SECONDS = 10
_TIMED_OUT = 124


def configure(parser: argparse.ArgumentParser) -> None:
    remote.add_options(parser)
    parser.set_defaults(act=_list)
    actions = parser.add_subparsers(metavar="ACTION")

    def add(
        name: str, act: _Action, summary: str, *aliases: str, node: bool = True
    ) -> argparse.ArgumentParser:
        # An action's options have no defaults, which would overwrite options given before the action.
        each = actions.add_parser(
            name, aliases=aliases, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        remote.add_options(each)
        each.set_defaults(act=act)
        if node:
            each.add_argument("--node", default=None, help="id, name or address (default: the only one)")
        return each

    add("list", _list, "show the nodes (the default action)", "status", node=False)
    add("describe", _describe, "show what a node offers")
    add("pending", _pending, "show the nodes that wait to be paired", node=False)
    for verdict, summary in (("approve", "let a waiting node in"), ("reject", "turn a waiting node away")):
        each = add(verdict, _decide, summary, node=False)
        each.add_argument("request", help="its id; the start is enough")
        each.set_defaults(verdict=verdict)
    add("rename", _rename, "give a node a name").add_argument("--name", required=True)

    each = add("run", _run, "run a program on a node, and exit as it does")
    each.add_argument("command", nargs="*", default=[], help="the program and its arguments, after --")
    each.add_argument("--raw", default=None, metavar="TEXT", help="a shell command, in place of those")
    each.add_argument("--cwd", default=None, help="a folder on the node")
    each.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    each.add_argument("--agent", default="main", help="whose allowlist applies (default: main)")
    each.add_argument("--approve", action="store_true", default=False, help="approve it, this once")
    each.add_argument("--command-timeout", type=whole_number(1, 86_000_000), default=1800_000, metavar="MS")

    each = add("invoke", _invoke, "send a node any command, and print its result")
    each.add_argument("--command", required=True)
    each.add_argument("--params", default="{}", metavar="JSON")
    each.add_argument("--invoke-timeout", type=whole_number(1, 86_000_000), default=30_000, metavar="MS")

    each = add("allowlist", _allowlist, "show or change which programs run on a node without approval")
    each.add_argument("--add", action="append", default=[], metavar="PATH", help="may hold * and **")
    each.add_argument("--remove", action="append", default=[], metavar="PATH")
    each.add_argument("--agent", default="main", help="whose list, or * for every agent's (default: main)")


def run(args: argparse.Namespace) -> int | None:
    from clawtrio.protocol import ApiError

    act: _Action = args.act
    with remote.connected(args) as client:
        try:
            return act(client, args)
        except ApiError as error:
            raise UserError(_with_hint(str(error), error.failure.details)) from None


def _with_hint(message: str, details: Any) -> str:
    from clawtrio.gateway.nodes.commands import NEEDS_APPROVAL

    if message == NEEDS_APPROVAL:
        return f"{message}. Add --approve, or list the program with 'clawtrio nodes allowlist --add PATH'."
    if message == "node command not allowed":
        hint = "'clawtrio nodes describe' shows what it offers; gateway.nodes says what it may be sent."
        return f"{details['command']}: {details['reason']}. {hint}"
    return message


def _node(client: "Client", args: argparse.Namespace, command: str | None = None) -> Any:
    import msgspec

    from clawtrio.gateway.nodes.selection import NodeInfo, choose

    return choose(msgspec.convert(client.call("node.list")["nodes"], list[NodeInfo]), args.node, command)


def _show(args: argparse.Namespace, result: object, text: str) -> None:
    if args.json:
        print_json(result)
    else:
        print_text(text)


def _list(client: "Client", args: argparse.Namespace) -> None:
    from clawtrio.gateway.nodes.selection import ID_CHARS

    result = client.call("node.list")
    if args.json or not result["nodes"]:
        return _show(args, result, "No node is paired. Start one with 'clawtrio node run'.")
    rows = [
        (
            node["nodeId"][:ID_CHARS],
            *map(node.get, ("displayName", "platform", "remoteIp")),
            "connected" if node["connected"] else "away",
        )
        for node in result["nodes"]
    ]
    print_table(("NODE", "NAME", "PLATFORM", "FROM", "STATE"), rows)


def _describe(client: "Client", args: argparse.Namespace) -> None:
    result = client.call("node.describe", {"nodeId": _node(client, args).node_id})
    if args.json:
        return print_json(result)
    del result["ts"]
    print_table((), [(key, " ".join(v) if isinstance(v, list) else v) for key, v in result.items()])


def _waiting(client: "Client") -> list[Any]:
    return [row for row in client.call("device.pair.list")["pending"] if row["role"] == "node"]


def _pending(client: "Client", args: argparse.Namespace) -> None:
    waiting = _waiting(client)
    if args.json or not waiting:
        return _show(args, waiting, "No node is waiting.")
    fields = ("requestId", "displayName", "platform", "remoteIp")
    print_table(("REQUEST", "NAME", "PLATFORM", "FROM"), [list(map(row.get, fields)) for row in waiting])


def _decide(client: "Client", args: argparse.Namespace) -> None:
    start = args.request.strip().lower()
    matches = [row for row in _waiting(client) if start and row["requestId"].startswith(start)]
    if len(matches) != 1:
        problem = "More than one" if matches else "No"
        raise UserError(
            f"{problem} request has an id that starts with '{start}'. See 'clawtrio nodes pending'."
        )
    (row,) = matches
    result = client.call(f"device.pair.{args.verdict}", {"requestId": row["requestId"]})
    done = "Approved" if args.verdict == "approve" else "Rejected"
    _show(args, result, f"{done} {row.get('displayName') or row['deviceId']}.")


def _rename(client: "Client", args: argparse.Namespace) -> None:
    result = client.call("node.rename", {"nodeId": _node(client, args).node_id, "displayName": args.name})
    _show(args, result, f"It is now called {result['displayName']}.")


def _call_node(client: "Client", node_id: str, command: str, params: object, timeout_ms: int) -> Any:
    request = {"nodeId": node_id, "command": command, "params": params, "timeoutMs": timeout_ms}
    seconds = timeout_ms / 1000 + _MARGIN_SECONDS
    return client.call("node.invoke", {**request, "idempotencyKey": str(uuid.uuid4())}, timeout=seconds)


def _invoke(client: "Client", args: argparse.Namespace) -> None:
    import msgspec

    from clawtrio.protocol import decode

    try:
        params = decode(args.params, dict[str, object])
    except msgspec.DecodeError as error:
        raise UserError(f"""--params: {error}. Write an object, like '{{"bins": ["git"]}}'.""") from None
    node = _node(client, args, args.command)
    result = _call_node(client, node.node_id, args.command, params, args.invoke_timeout)
    print_json(result if args.json else result["payload"])


def _run(client: "Client", args: argparse.Namespace) -> int:
    import msgspec

    from clawtrio.gateway.nodes.commands import shell_argv
    from clawtrio.gateway.nodes.wire import SystemRunParams, SystemRunResult

    if bool(args.raw) == bool(args.command):
        raise UserError("Give a program after --, or a shell command with --raw, and not both.")
    if not all("=" in pair for pair in args.env):
        raise UserError("--env takes NAME=VALUE.")
    node = _node(client, args, "system.run")
    run_params = SystemRunParams(
        command=shell_argv(node.platform or "", args.raw) if args.raw else tuple(args.command),
        raw_command=args.raw,
        cwd=args.cwd,
        env=dict(pair.split("=", 1) for pair in args.env),
        timeout_ms=args.command_timeout,
        agent_id=args.agent,
    )
    if args.approve:
        variables = (f"{name}={shlex.quote(value)}" for name, value in (run_params.env or {}).items())
        text = " ".join([*variables, args.raw or shlex.join(args.command)])
        _approve_own(client, {"command": text, "cwd": args.cwd, "agentId": args.agent, "host": "node"})
    wait_ms = args.command_timeout + _MARGIN_SECONDS * 1000
    result = _call_node(client, node.node_id, "system.run", msgspec.to_builtins(run_params), wait_ms)
    try:
        outcome = msgspec.convert(result["payload"], SystemRunResult)
    except msgspec.ValidationError as error:
        raise UserError(f"The node's answer cannot be read: {error}. Update the node.") from None
    if args.json:
        print_json(result)
    else:
        for stream, text in ((sys.stdout, outcome.stdout), (sys.stderr, outcome.stderr)):
            stream.write(printable(text, keep="\n\t") if stream.isatty() else text)
        if outcome.timed_out or outcome.error:
            print_error(outcome.error or "The command was killed at its time limit. Raise --command-timeout.")
    return _TIMED_OUT if outcome.timed_out else 1 if outcome.exit_code is None else outcome.exit_code


def _approve_own(client: "Client", question: dict[str, object]) -> None:
    """Request an approval and grant it, since the gateway passes on only decisions that it recorded."""
    approval_id, opened = str(uuid.uuid4()), []
    client.on_event = lambda name, payload: opened.append(name == "exec.approval.requested" and payload["id"])
    asking = client.request("exec.approval.request", {**question, "id": approval_id})
    while approval_id not in opened:
        if (frame := client.receive()).get("id") == asking:
            client.payload_of(frame)
    client.request("exec.approval.resolve", {"id": approval_id, "decision": "allow-once"})
    client.response(asking)


def _allowlist(client: "Client", args: argparse.Namespace) -> None:
    if bare := [pattern for pattern in args.add if not pattern.strip().startswith(("/", "~/"))]:
        raise UserError(f"'{bare[0]}' is not a full path. Write it like /usr/bin/make or ~/bin/*.")
    node = {"nodeId": _node(client, args, "system.run").node_id}
    result = client.call("exec.approvals.node.get", node)
    file, agent = result["file"], args.agent.strip().lower()
    rules = file.setdefault("agents", {}).setdefault(agent, {})
    listed = {
        each if isinstance(each, str) else each.get("pattern"): each for each in rules.get("allowlist", ())
    }
    for pattern in map(str.strip, args.remove):
        if listed.pop(pattern, None) is None:
            raise UserError(
                f"'{pattern}' is not on the list of {agent}. 'clawtrio nodes allowlist' shows it."
            )
    for pattern in map(str.strip, args.add):
        listed.setdefault(pattern, {"id": str(uuid.uuid4()), "pattern": pattern})
    if args.add or args.remove:
        rules["allowlist"] = list(listed.values())
        result = client.call("exec.approvals.node.set", {**node, "file": file, "baseHash": result["hash"]})
    _show(args, result, "\n".join(filter(None, listed)) or f"The list of {agent} is empty.")
