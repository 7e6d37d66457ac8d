"""`clawtrio journal`: check it, or rebuild it."""

import argparse
import sqlite3

from clawtrio.cli.output import load, print_json, print_text
from clawtrio.config import Config, agent_ids, resolve_agent
from clawtrio.errors import UserError
from clawtrio.journal.damage import user_error_for
from clawtrio.journal.schema import journal_path, problem_of
from clawtrio.state_lock import AlreadyRunning, own_state

_LOSSES = {
    "inbox": "Messages that were waiting for an answer may be lost.",
    "held": "Voice notes that were waiting to be transcribed may be lost.",
    "outbox": "Replies that were waiting to be sent may be lost. Their text is in the transcripts.",
    "finished": "A message that its service offers again may be answered twice.",
    "marks": "Messages that a service kept while the gateway was down may be missed.",
    "unsynced": "After a power cut, transcripts may lack their last lines, and a tool may run again.",
    "usage": "Budgets and `clawtrio usage` may count less than was spent.",
    "trace": "`clawtrio why` may have forgotten earlier messages.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["check", "rebuild"], default="check")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> int:
    config = load()
    if args.action == "rebuild":
        _rebuild(config, args.json)
        return 0
    problem, path = problem_of(config.paths.state_dir), journal_path(config.paths.state_dir)
    if args.json:
        print_json({"problem": problem})
    else:
        print_text(problem or (f"{path} is sound." if path.exists() else f"There is no {path} yet."))
    return int(bool(problem))


def _rebuild(config: Config, as_json: bool) -> None:
    from clawtrio.journal.rebuild import rebuild

    state_dir = config.paths.state_dir
    try:
        with own_state(state_dir):
            done = rebuild(state_dir, [resolve_agent(config, each) for each in agent_ids(config)])
    except AlreadyRunning:
        raise UserError("The gateway is running. Stop it, then rebuild its journal.") from None
    except sqlite3.Error as error:
        raise user_error_for(journal_path(state_dir), error) from None
    if as_json:
        print_json(done)
        return
    print(
        f"The journal is rebuilt. Sessions: {done.sessions}, of which only their transcripts knew "
        f"{done.from_transcripts}. Messages to answer: {done.messages}. Replies to send: {done.replies}."
    )
    for table in done.incomplete:
        if loss := _LOSSES.get(table):
            print(loss)
    if done.kept:
        print_text(f"The old one is kept as {done.kept}")
