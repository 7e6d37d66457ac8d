"""`clawtrio people`. A running gateway makes each change itself, so that it holds at once."""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from clawtrio.cli.output import load, print_json, print_table, print_text
from clawtrio.cli.remote import here_or_in_gateway
from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.person import ROLES

if TYPE_CHECKING:
    from clawtrio.people.changes import Changed, Plan
    from clawtrio.removal.results import RemovedPerson


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    def action(name: str, function: Callable[..., None], summary: str) -> argparse.ArgumentParser:
        made = actions.add_parser(name, help=summary, description=summary)
        made.set_defaults(action=function)
        made.add_argument("--json", action="store_true", help="print JSON")
        if name not in ("list", "add"):
            made.add_argument("person", help="a name, or <channel>:<id>")
        return made

    action("list", _list, "show each person's role, ids, agents and folders (the default action)")
    add = action("add", _add, "admit a person, or give a name to an id")
    add.add_argument("name")
    add.add_argument("ids", nargs="+", metavar="CHANNEL:ID", help="as /whoami shows it")
    add.add_argument("--role", choices=ROLES, help="member unless given")
    add.add_argument("--timezone", metavar="ZONE", help="such as Europe/Berlin")
    link = action("link", _link, "say that another id is the same person")
    unlink = action("unlink", _unlink, "take an id or a group from a person")
    for each in (link, unlink):
        each.add_argument("id", metavar="CHANNEL:ID")
        each.add_argument(
            "--group", action="store_true", help="the id is a group that counts as their direct chat"
        )
    details = action("set", _set, "rename a person, or set their time zone")
    details.add_argument("--name", help="their new name")
    details.add_argument("--timezone", metavar="ZONE", help="such as Europe/Berlin")
    action("role", _role, "change a person's role").add_argument("role", choices=ROLES)
    hold = action("hold", _hold, "hand an agent to a person, with the notes and files of its workspace")
    hold.add_argument("agent")
    action("remove", _remove, "shut a person out, and stop their jobs and messages; their data stays")
    forget = action("forget", _forget, "remove a person, and delete their conversations, notes and files")
    for each in (add, link, unlink, hold, forget):
        each.add_argument("--yes", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> None:
    args.action(load(), args)


def _list(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.people.overview import describe
    from clawtrio.people.roster import Roster

    found = describe(Roster(config).household)
    if args.json:
        print_json(found)
        return
    rows = [
        (
            each.name,
            each.role,
            ", ".join([*each.ids, *each.groups]),
            each.timezone or "the host's",
            ", ".join(each.holds),
            ", ".join(each.folders.values()),
        )
        for each in found.people
    ]
    if rows:
        print_table(("NAME", "ROLE", "IDS", "TIME ZONE", "HOLDS", "FOLDER"), rows)
        print()
    else:
        print("Nobody is listed or paired. 'clawtrio people add' admits someone.")
    if found.owner_source == "config":
        print_text(f"The owner is {found.owner}, as the config says.")
    for note in found.notes:
        print_text(note)
    if found.former:
        print_text(f"Removed, with their data kept: {', '.join(each.name for each in found.former)}.")


def _add(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.people.changes import plan_add

    params = {"name": args.name, "ids": args.ids, "role": args.role, "timezone": args.timezone}
    _save(
        config, args, "people.add", params, partial(plan_add, args.name, args.ids, args.role, args.timezone)
    )


def _link(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.people.changes import plan_link

    params = {"person": args.person, "id": args.id, "group": args.group}
    _save(config, args, "people.link", params, partial(plan_link, args.person, args.id, group=args.group))


def _unlink(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.people.changes import plan_unlink

    params = {"person": args.person, "id": args.id, "group": args.group}
    _save(config, args, "people.unlink", params, partial(plan_unlink, args.person, args.id, group=args.group))


def _set(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.people.changes import set_details

    params = {"person": args.person, "name": args.name, "timezone": args.timezone}
    _change(config, args, "people.set", params, lambda: set_details(args.person, args.name, args.timezone))


def _role(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.people.changes import set_role

    params = {"person": args.person, "role": args.role}
    _change(config, args, "people.role", params, lambda: set_role(args.person, args.role))


def _hold(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.app import with_removal
    from clawtrio.config import existing_agent_id
    from clawtrio.people.changes import find_person
    from clawtrio.people.roster import Roster

    person, agent_id = (
        find_person(Roster(config).household, args.person),
        existing_agent_id(config, args.agent),
    )
    what = "its holder's notes, files, attachments and browser logins"
    _confirm(args, f"{person.name} gets the agent {agent_id}, with {what}.")
    params = {"person": person.home, "agentId": agent_id}

    def here() -> "Changed":
        return with_removal(config, lambda removal: removal.hand_over(person.home, agent_id))

    _change(config, args, "people.hold", params, here)


def _save(
    config: Config,
    args: argparse.Namespace,
    method: str,
    params: dict[str, object],
    plan: Callable[[], "Plan"],
) -> None:
    """The plan is made anew after the question, since the config may have changed meanwhile."""
    confirmed = agrees_to(args, plan())
    _change(config, args, method, {**params, "confirm": confirmed}, lambda: plan().save(confirmed=confirmed))


def _change(
    config: Config, args: argparse.Namespace, method: str, params: object, here: Callable[[], "Changed"]
) -> None:
    from clawtrio.people.changes import Changed

    changed = here_or_in_gateway(config, here, method, params, Changed)
    if args.json:
        print_json(changed)
    else:
        print_text(changed.text)


def _remove(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.app import with_removal
    from clawtrio.removal.results import RemovedPerson

    def here() -> RemovedPerson:
        return with_removal(config, lambda removal: removal.remove(args.person))

    removed = here_or_in_gateway(config, here, "people.remove", {"person": args.person}, RemovedPerson)
    if args.json:
        print_json(removed)
        return
    print_text(f"{removed.name} is out of the household ({', '.join(removed.ids)}).")
    print_stopped(removed)
    print_text(f"Their conversations and files stay. To delete them: clawtrio people forget {removed.ids[0]}")


def _forget(config: Config, args: argparse.Namespace) -> None:
    from clawtrio.app import with_removal
    from clawtrio.people.leaving import plan_removal
    from clawtrio.removal.files import stored_agents
    from clawtrio.removal.results import ForgottenPerson

    edit, former = plan_removal(args.person)
    consequence = (
        f"This shuts out {former.name} ({', '.join(former.ids)}), and deletes their conversations, "
        "notes, files and jobs for good."
    )
    if held := [each for each in stored_agents(config) if edit.before.holder(each) in former.ids]:
        consequence += f" The notes and main session of these agents go too: {', '.join(held)}."
    _confirm(args, consequence)

    def here() -> ForgottenPerson:
        return with_removal(config, lambda removal: removal.forget(former.ids[0]))

    done = here_or_in_gateway(config, here, "people.forget", {"person": former.ids[0]}, ForgottenPerson)
    if args.json:
        print_json(done)
        return
    counts = f"Sessions: {len(done.sessions)}. Jobs: {len(done.jobs)}. Files and folders: {len(done.files)}."
    print_text("\n".join([f"{former.name} is forgotten. {counts}", *done.removed.notes]))
    print_text("\n  ".join(["Not deleted:", *done.not_deleted]))


def print_stopped(removed: "RemovedPerson") -> None:
    for job in removed.jobs:
        print_text(f"Switched off the job {job.id} ({job.name}).")
    for key, count in Counter(message.session_key for message in removed.messages).items():
        print_text(f"Stopped {count} {'message' if count == 1 else 'messages'} of theirs in {key}.")
    for note in removed.notes:
        print_text(note)


def agrees_to(args: argparse.Namespace, plan: "Plan | None") -> bool:
    """Whether the plan has a warning, and the user has accepted it. Raises UserError if they decline."""
    if not (plan and plan.warning):
        return False
    _confirm(args, plan.warning)
    return True


def _confirm(args: argparse.Namespace, consequence: str) -> None:
    from clawtrio.cli.prompts import confirm

    if args.yes:
        return
    if args.json:
        raise UserError(f"{consequence} With --json nothing is asked, so add --yes.")
    print_text(consequence)
    if not confirm("Go on?", default=False):
        raise UserError("Nothing is changed.")
