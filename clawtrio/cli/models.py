"""`clawtrio models`: which models an agent can use, and their keys."""

import argparse
import re
import sys
from typing import TYPE_CHECKING, Any

from clawtrio.cli.output import load, print_error, print_json, print_table, print_text
from clawtrio.errors import UserError
from clawtrio.files import decode_text

if TYPE_CHECKING:
    from clawtrio.config import Agent, Config

MAX_KEY_CHARACTERS = 8192


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", agent=None, json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="the models that an agent can use, its own first")
    listing.add_argument("--json", action="store_true")
    auth = actions.add_parser("auth", help="check and store an API key, read from a prompt or stdin")
    auth.add_argument(
        "provider", metavar="PROVIDER", help="anthropic, openai, openrouter, google or your own"
    )
    auth.add_argument("--name", default="default", help="store it beside the provider's other keys")
    auth.add_argument("--model", metavar="ID", help="the provider's model to check it with")
    auth.add_argument("--no-check", action="store_true", help="store it without trying it")
    check = actions.add_parser("check", help="send a model one tiny request")
    check.add_argument("model", nargs="?", metavar="MODEL", help="the agent's own unless given")
    for action in (listing, auth, check):
        action.add_argument("--agent", metavar="ID", help="the default agent unless given")


def run(args: argparse.Namespace) -> None:
    from clawtrio.config import existing_agent_id, resolve_agent
    from clawtrio.ports import ModelError

    config = load()
    agent_id = existing_agent_id(config, args.agent)
    action = {"auth": _auth, "check": _check}.get(args.action, _list)
    try:
        action(config, resolve_agent(config, agent_id), args)
    except ModelError as error:
        raise UserError(str(error)) from None


def _list(config: "Config", agent: "Agent", args: argparse.Namespace) -> None:
    import trio

    listing = trio.run(_listing, config, agent.id)
    if args.json:
        print_json(listing)
        return
    rows = [
        (
            "*" if model["key"] == listing["default"] else "",
            model["key"],
            f"{model['contextWindow']:,}",
            model["input"],
            "yes" if model["tools"] else "no",
            "{input:g} / {output:g}".format(**model["cost"]) if model["cost"] else "unknown",
        )
        for model in listing["models"]
    ]
    if rows:
        print_table(("", "MODEL", "WINDOW", "INPUT", "TOOLS", "$ A MILLION, IN / OUT"), rows)
        print()
    print_text(listing["note"])


async def _listing(config: "Config", agent_id: str) -> dict[str, Any]:
    from clawtrio.net.http import HttpClient
    from clawtrio.ports import ModelError
    from clawtrio.providers import Models
    from clawtrio.providers.notices import advice

    async with HttpClient() as http:
        models, default = Models(config, http), None
        try:
            own, choice = (await models.for_agent(agent_id, alone=True)).info, await models.choice(agent_id)
            default = own.ref
            note = "\n".join([f"{agent_id} uses {own.ref}, because {choice.reason}.", *advice(choice, own)])
        except ModelError as error:
            note = str(error)
        found = [
            {
                "key": info.ref,
                "contextWindow": info.context_window,
                "input": "text+image" if info.sees_images else "text",
                "tools": not info.chat_only,
                "cost": info.price and {"input": info.price.input, "output": info.price.output},
            }
            for info in await models.available(agent_id)
        ]
    return {"agentId": agent_id, "default": default, "note": note, "models": found}


def _check(config: "Config", agent: "Agent", args: argparse.Namespace) -> None:
    from functools import partial

    import trio

    from clawtrio.providers.check import check_model

    async def tell(status: str) -> None:
        print_error(status)

    checked = trio.run(partial(check_model, config, agent.id, args.model, on_progress=tell))
    if checked.problem or not checked.model:
        raise UserError(checked.problem)
    print_text(f"{checked.model.ref} answers.")


def _auth(config: "Config", agent: "Agent", args: argparse.Namespace) -> None:
    from functools import partial

    import trio

    from clawtrio.providers import agent_files, choice
    from clawtrio.providers.check import check_model

    files = agent_files.refresh(agent.id, agent.agent_dir, None)
    provider, known = args.provider.strip().lower(), choice.providers(config, files)
    if provider not in known:
        # The value is not quoted, since it may be a key typed in the wrong place.
        raise UserError(
            f"There is no such provider. Name one of: {', '.join(known)}. The key is asked for next."
        )
    if not re.fullmatch(r"[\w.@-]{1,64}", name := args.name.strip()):
        raise UserError("--name takes up to 64 letters, digits and . _ @ -")
    ref = f"{provider}/{args.model.removeprefix(f'{provider}/')}" if args.model else None
    ref = ref or choice.model_of_provider(config, agent, files, provider)
    if not (ref or args.no_check):
        raise UserError(f"No model of {provider} is known to check the key with. Add --model or --no-check.")
    key = _read_key(provider)
    if not args.no_check:
        checked = trio.run(partial(check_model, config, agent.id, ref, key=key))
        if checked.problem:
            raise UserError(f"{checked.problem}\nNothing was stored. --no-check stores the key regardless.")
        print_text(f"{ref} accepts the key.")
    profile_id = f"{provider}:{name}"
    agent_files.save_key(agent.id, agent.agent_dir, profile_id, provider, key)
    print_text(f"Stored as {profile_id} in {agent.agent_dir / agent_files.PROFILES}, for {agent.id} alone.")
    order = choice.named(config.auth.order, provider)
    if order and profile_id not in order:
        print_error(f"warning: auth.order.{provider} in the config does not list {profile_id}. Add it there.")
    if agent.model and not choice.full_ref(config, agent.model).startswith(f"{provider}/"):
        print_text(f"The config still gives {agent.id} the model {agent.model}.")


def _read_key(provider: str) -> str:
    """Read the key from the input. Never from an argument, which `ps` and the shell's history would show."""
    if sys.stdin.isatty():
        import getpass

        try:
            text = getpass.getpass(f"API key for {provider} (not shown): ")
        except EOFError:
            text = ""
    else:
        text = decode_text(sys.stdin.buffer.read(MAX_KEY_CHARACTERS * 2), "replace")
    if not (key := text.strip().strip("\"'")):
        raise UserError("No key was given. Type it at the prompt, or pipe it in.")
    if len(key) > MAX_KEY_CHARACTERS or not re.fullmatch(r"[!-~]+", key):
        raise UserError(
            f"A key is one word of up to {MAX_KEY_CHARACTERS:,} ASCII characters. Give only the key."
        )
    return key
