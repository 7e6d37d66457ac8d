"""`clawtrio agents`: the agents that the config describes."""

import argparse

import msgspec

from clawtrio.cli.output import load, print_json, print_table, print_text
from clawtrio.config import Config, agent_ids, resolve_agent
from clawtrio.routing import Rule, rules_of


class Summary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    id: str
    name: str | None = None
    identity_name: str | None = None
    identity_emoji: str | None = None
    workspace: str
    agent_dir: str
    model: str | None = None
    bindings: int
    is_default: bool
    binding_details: tuple[str, ...] | None = None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, bindings=False, json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    listing = actions.add_parser("list", help="show each agent's model and folders (the default action)")
    listing.add_argument("--bindings", action="store_true", help="also show what is routed to each")
    add = actions.add_parser("add", help="add an agent; it asks questions unless given options")
    add.add_argument("name", nargs="?")
    add.add_argument("--workspace", metavar="FOLDER", help="~/clawd-NAME unless given")
    add.add_argument("--agent-dir", metavar="FOLDER", help="where its keys are kept")
    add.add_argument("--model", metavar="PROVIDER/MODEL", help="the default model unless given")
    add.add_argument(
        "--bind",
        metavar="CHANNEL[:ACCOUNT]|PERSON",
        action="append",
        default=[],
        help="route an account to it, or a person's direct chats",
    )
    add.add_argument("--non-interactive", action="store_true", help="ask nothing")
    add.set_defaults(action=_add)
    delete = actions.add_parser("delete", help="remove an agent; its files and bindings stay")
    delete.add_argument("id")
    delete.add_argument("--remove-bindings", action="store_true", help="let other agents answer its chats")
    delete.add_argument("--force", action="store_true", help="do not ask first")
    delete.set_defaults(action=_delete)
    for action in (listing, add, delete):
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _add(args: argparse.Namespace) -> None:
    from clawtrio.cli import agent_changes

    agent_changes.add(args)


def _delete(args: argparse.Namespace) -> None:
    from clawtrio.cli import agent_changes

    agent_changes.delete(args)


def _list(args: argparse.Namespace) -> None:
    config = load()
    bound: dict[str, list[Rule]] = {agent_id: [] for agent_id in agent_ids(config)}
    for rule in rules_of(config):
        if not rule.missing_agent:
            bound[rule.agent_id].append(rule)
    agents = [_summarise(config, agent_id, rules, args.bindings) for agent_id, rules in bound.items()]
    if args.json:
        print_json(agents)
        return
    print_table(
        ("Agent", "Name", "Model", "Bindings", "Workspace"),
        [
            (
                f"{agent.id} (default)" if agent.is_default else agent.id,
                agent.name or agent.identity_name,
                agent.model or "automatic",
                agent.bindings,
                agent.workspace,
            )
            for agent in agents
        ],
    )
    if args.bindings:
        for agent in agents:
            routed = list(agent.binding_details or ())
            if agent.is_default:
                routed.append("whatever no binding matches")
            print_text("\n  ".join([f"\n{agent.id}:", *(routed or ["no binding leads here"])]))


def _summarise(config: Config, agent_id: str, rules: list[Rule], detailed: bool) -> Summary:
    agent = resolve_agent(config, agent_id)
    return Summary(
        id=agent.id,
        name=agent.entry.name,
        identity_name=agent.entry.identity.name,
        identity_emoji=agent.entry.identity.emoji,
        # The settings rather than the paths, so that an agent with an unusable folder is still listed.
        workspace=agent.workspace_setting,
        agent_dir=agent.agent_dir_setting,
        model=agent.model,
        bindings=len(rules),
        is_default=agent.is_default,
        binding_details=tuple(rule.describe() for rule in rules) if detailed else None,
    )
