"""`clawtrio agent`: one turn, in the running gateway if there is one, and otherwise in this process."""

import argparse
import contextlib
import uuid
from typing import TYPE_CHECKING, Any, get_args

from clawtrio.cli import remote
from clawtrio.cli.output import load, print_error, print_json, print_text
from clawtrio.cli.reply_files import add_paths, print_files
from clawtrio.conversation import ThinkingLevel
from clawtrio.errors import UserError, first_cause
from clawtrio.session_key import SessionKey
from clawtrio.state_lock import AlreadyRunning, own_state

if TYPE_CHECKING:
    from clawtrio.config import Config
    from clawtrio.gateway.client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", "--message", required=True, metavar="TEXT")
    add("--agent", metavar="ID", help="the default agent unless given")
    add("--session", metavar="KEY", help="your main chat unless given; with --deliver, the main session")
    add("--thinking", choices=get_args(ThinkingLevel))
    add("--timeout", metavar="SECONDS", type=_seconds)
    add("--local", action="store_true", help="run here, and fail if a gateway is running")
    add("--deliver", action="store_true", help="also send the answer to the session's last chat, or to --to")
    add("-t", "--to", metavar="CHAT")
    add("--channel")
    add("--account", metavar="ID")
    remote.add_options(parser)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(text)) < 10**9:
            return seconds
    raise argparse.ArgumentTypeError("give a number of seconds")


def run(args: argparse.Namespace) -> None:
    if not args.message.strip():
        raise UserError("The message is empty.")
    if (args.to or args.channel or args.account) and not args.deliver:
        raise UserError("--to, --channel and --account say where to deliver. Add --deliver.")
    if args.local and (args.deliver or args.url):
        raise UserError("--deliver and --url need a running gateway. Leave out --local.")
    config, run_id = load(), str(uuid.uuid4())
    if args.url or args.deliver or (config.gateway.mode == "remote" and not args.local):
        done = _through_gateway(config, args, run_id)
    else:
        try:
            with own_state(config.paths.state_dir):
                done = _here(config, args, run_id)
        except AlreadyRunning:
            if args.local:
                raise
            done = _through_gateway(config, args, run_id)
    if done["result"]["meta"]["aborted"]:
        raise UserError("The turn was stopped.")
    if notice := done["result"]["meta"].get("notice"):
        print_error(f"warning: {notice}")
    if args.json:
        print_json(done)
        return
    for payload in done["result"]["payloads"]:
        if payload["text"]:
            print_text(payload["text"])
        print_files(payload.get("files", []))
        # A reply that was delivered to a chat has its files there, so only their names are shown.
        for source in () if "files" in payload else payload.get("mediaUrls", ()):
            print_text(f"MEDIA:{source}")


def _through_gateway(config: "Config", args: argparse.Namespace, run_id: str) -> Any:
    from clawtrio.cli.progress import ProgressLine
    from clawtrio.gateway.client import connect

    params = {
        "message": args.message,
        "idempotencyKey": run_id,
        "agentId": args.agent,
        "thinking": args.thinking,
        "timeout": args.timeout,
        "deliver": args.deliver,
        "to": args.to,
        "channel": args.channel,
        "accountId": args.account,
    }

    def show_progress(name: str, event: Any) -> None:
        if name == "agent" and (event["runId"], event["stream"]) == (run_id, "progress"):
            progress.show(event["data"]["text"])

    with connect(config, url=args.url, token=args.token) as client, ProgressLine() as progress:
        client.on_event = show_progress
        key = args.session or ("main" if args.deliver else _own_chat(client, args.agent))
        given = {name: value for name, value in params.items() if value}
        request_id = client.request("agent", {**given, "sessionKey": key})
        if args.agent and not SessionKey.parse(key).agent_id:
            key = SessionKey.of(args.agent, key).text
        try:
            client.response(request_id)
            done = client.response(request_id, timeout=None)
        except KeyboardInterrupt:
            client.call("chat.abort", {"sessionKey": key, "runId": run_id})
            raise
        add_paths(_files_of(done), config.paths.state_dir, client, key)
        return done


def _own_chat(client: "Client", agent: str | None) -> str:
    """`main` where that is the owner's, since events repeat the key and other clients watch that one."""
    agent_id = client.call("agent.identity.get", {"agentId": agent})["agentId"]
    key: str = client.call("chat.open", {"agentId": agent_id})["mainKey"]
    is_main = SessionKey.parse(key).name == client.hello["snapshot"]["sessionDefaults"]["mainKey"]
    return "main" if is_main else key


def _files_of(done: Any) -> list[Any]:
    return [file for payload in done["result"]["payloads"] for file in payload.get("files", ())]


def _here(config: "Config", args: argparse.Namespace, run_id: str) -> Any:
    import logging

    import msgspec
    import trio

    from clawtrio.app import answer_once
    from clawtrio.cli.progress import log_handler
    from clawtrio.gateway.methods.runs import completed
    from clawtrio.gateway.params import resolve_key
    from clawtrio.journal.database import StorageError
    from clawtrio.journal.records import Options, Work
    from clawtrio.messages import Rights
    from clawtrio.people.roster import Roster
    from clawtrio.runtime.turn.commands.parse import interpret

    options = Options(thinking=args.thinking, timeout_seconds=args.timeout)
    text = args.message.encode(errors="replace").decode()
    key = resolve_key(config, args.session or "main", args.agent)
    if not args.session:
        key = SessionKey.parse(Roster(config).household.owners_session(key.agent_id))
    work = Work(run_id, key.agent_id, key.text, "api", text, rights=Rights(trusted=True), options=options)
    # A model that has to be downloaded first takes minutes.
    progress = logging.getLogger("clawtrio.embedded.fetcher")
    progress.setLevel(logging.INFO)
    progress.addHandler(log_handler())
    try:
        outcome = trio.run(answer_once, config, interpret(config, work, bare_words=False))
    except* StorageError as failures:
        raise UserError(str(first_cause(failures))) from None
    done = msgspec.to_builtins(completed(run_id, outcome))
    add_paths(_files_of(done), config.paths.state_dir, None, key.text)
    return done
