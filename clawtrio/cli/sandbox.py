"""`clawtrio sandbox`. It asks Docker, not the gateway, so it works whether or not one is running."""

import argparse
import sys
from typing import TYPE_CHECKING

from clawtrio.cli.output import load, local_minute, print_error, print_json, print_table, print_text
from clawtrio.config import Config, agent_ids, default_agent_id, no_such_agent, normalise_agent_id
from clawtrio.errors import UserError
from clawtrio.person import ROLES

if TYPE_CHECKING:
    from clawtrio.sandbox.inventory import ContainerInfo


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    listing = actions.add_parser("list", help="show the containers (the default action)")
    listing.add_argument("--json", action="store_true", help="print JSON")

    explain = actions.add_parser("explain", help="say where a session's tools run, and why each is allowed")
    explain.set_defaults(action=_explain)
    explain.add_argument("--agent", metavar="ID", help="default: the session's, or the default agent")
    explain.add_argument("--session", metavar="KEY", help="default: the agent's main session")
    explain.add_argument("--role", choices=ROLES, help="in a group, of the one who writes; default: guest")
    explain.add_argument("--json", action="store_true", help="print JSON")

    recreate = actions.add_parser("recreate", help="remove containers, to be made anew on their next use")
    recreate.set_defaults(action=_recreate)
    which = recreate.add_mutually_exclusive_group(required=True)
    which.add_argument("--all", action="store_true", help="every container")
    which.add_argument("--agent", metavar="ID", help="those that this agent uses")
    which.add_argument("--session", metavar="KEY", help="those that this session uses")
    recreate.add_argument("--force", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> None:
    from clawtrio.sandbox.settings import warnings

    config = load()
    for warning in warnings(config):
        print_error(f"warning: {warning}")
    args.action(config, args)


def _containers(config: Config) -> "list[ContainerInfo]":
    import trio

    from clawtrio.sandbox import folders, inventory
    from clawtrio.sandbox.engine import Engine

    if not folders.records(config.paths.state_dir).exists():
        return []  # None was ever made, and Docker may not be installed.
    found = trio.run(inventory.containers, Engine(config.environment), config.paths.state_dir)
    return [each for each in found if each.scope_key]


def _list(config: Config, args: argparse.Namespace) -> None:
    found = _containers(config)
    if args.json:
        print_json({"containers": found})
    elif found:
        _print_containers(found)
    else:
        print("No sandbox containers. One is made when a sandboxed agent first uses a tool.")


def _print_containers(found: "list[ContainerInfo]") -> None:
    rows = [
        (
            each.name,
            each.scope_key,
            "running" if each.running else "stopped",
            each.image,
            *(local_minute(ms) for ms in (each.created_at_ms, each.last_used_at_ms)),
        )
        for each in found
    ]
    print_table(("CONTAINER", "SCOPE", "STATE", "IMAGE", "CREATED", "LAST USED"), rows)


def _session(config: Config, args: argparse.Namespace) -> tuple[str, str]:
    from clawtrio.routing import agent_of_key, canonical_key

    named = None if args.agent is None else normalise_agent_id(args.agent)
    key = canonical_key(config, args.session or "main", named or default_agent_id(config))
    agent_id = agent_of_key(key)
    if agent_id not in agent_ids(config):
        raise no_such_agent(agent_id, agent_ids(config))
    if named not in (None, agent_id):
        raise UserError(f"The session {key} is not one of the agent '{named}'. Leave out --agent.")
    return agent_id, key


def _explain(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.cli.sandbox_explain import explain, print_explanation

    explanation = explain(config, *_session(config, args), args.role)
    (print_json if args.json else print_explanation)(explanation)


def _chosen(config: Config, args: argparse.Namespace) -> "list[ContainerInfo]":
    from clawtrio.cli.sandbox_explain import seats_of_session
    from clawtrio.sandbox.settings import is_in_scope, plan_for, sandboxed_agents, scope_of

    agent_id, key = _session(config, args)
    found = _containers(config)
    if args.agent is None:
        plans = (plan_for(config, agent_id, key, seat) for seat in seats_of_session(config, agent_id, key))
        keys = {plan.scope_key for plan in plans if plan}
        return [each for each in found if each.scope_key in keys]
    scope = scope_of(config, agent_id, "") if agent_id in sandboxed_agents(config) else None
    return [
        each for each in found if each.agent_id == agent_id or (scope and is_in_scope(each.scope_key, scope))
    ]


def _recreate(config: Config, args: argparse.Namespace) -> None:
    import trio

    from clawtrio.sandbox import inventory
    from clawtrio.sandbox.engine import Engine

    chosen = _containers(config) if args.all else _chosen(config, args)
    if not chosen:
        print("No container matches. `clawtrio sandbox list` shows them all.")
        return
    _print_containers(chosen)
    if not args.force:
        if not sys.stdin.isatty():
            raise UserError("Nothing was removed. There is no terminal to ask on, so add --force.")
        print("Remove these, and end the commands in them? Workspaces stay. [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UserError("Nothing was removed.")
    trio.run(inventory.discard, Engine(config.environment), config.paths.state_dir, chosen)
    print_text(f"Removed {len(chosen)}. Each is made anew when it is next used.")
