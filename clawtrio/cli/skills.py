"""`clawtrio skills`: which skills an agent has, and why one is not offered."""

import argparse

import msgspec

from clawtrio.cli.output import load, print_error, print_json, print_table, print_text
from clawtrio.config import existing_agent_id
from clawtrio.people.roster import Roster
from clawtrio.tools.sharing import users_of
from clawtrio.tools.skills.status import skills_status


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(agent=None, eligible=False, json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    listing = actions.add_parser("list", help="show each skill and what it lacks (the default action)")
    listing.add_argument("--agent", metavar="ID", help="whose skills (default: the default agent's)")
    listing.add_argument("--eligible", action="store_true", help="show only those that can be used")
    listing.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    config = load()
    agent_id = existing_agent_id(config, args.agent)
    status = skills_status(config, agent_id, Roster(config).household.holder_role(agent_id))
    skills = tuple(skill for skill in status.skills if skill.eligible or not args.eligible)
    for problem in status.problems:
        print_error(f"warning: skipped {problem.path}: {problem.reason}.")
    if args.json:
        print_json(msgspec.structs.replace(status, skills=skills))
    elif skills:
        rows = [
            (
                skill.name,
                "yes" if skill.eligible else "no",
                skill.source.removeprefix("clawdbot-"),
                users_of(skill.shared_with),
                "; ".join(skill.reasons or skill.notes),
            )
            for skill in skills
        ]
        print_table(("Skill", "Eligible", "Source", "For", "Note"), rows)
    elif status.skills:
        print_text("No skill is eligible. Without --eligible, the list says why.")
    else:
        folders = f"{status.workspace_dir}/skills or {status.managed_skills_dir}"
        print_text(f"No skills. Put a folder with a SKILL.md in {folders}.")
