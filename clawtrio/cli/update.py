"""`clawtrio update`. It exits with 1 unless the newest version is installed and works."""

import argparse
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from clawtrio.cli.options import whole_number
from clawtrio.cli.output import load, print_error, print_text
from clawtrio.errors import UserError

if TYPE_CHECKING:
    from clawtrio.config import Config

# The status of `--check` when there is something new. It is that of `dnf check-update`.
_AVAILABLE = 100


def configure(parser: argparse.ArgumentParser) -> None:
    only = parser.add_mutually_exclusive_group().add_argument
    only("--check", action="store_true", help=f"only say what is new; exit with {_AVAILABLE} if anything is")
    only("--dry-run", action="store_true", help="also check that it could be done, and print the commands")
    parser.add_argument("--no-backup", action="store_true", help="take no backup first")
    watch = "how long the new version must stay healthy (default: 30)"
    parser.add_argument("--watch", type=whole_number(0, 3600), default=30, metavar="SECONDS", help=watch)
    # How the kept copy of the old version is told to go on.
    parser.add_argument("--kept", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--step", choices=("forward", "back"), default="back", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    from clawtrio.config import resolve_paths
    from clawtrio.net.urls import without_logins
    from clawtrio.setup.service import Service
    from clawtrio.update import health, kept
    from clawtrio.update.plan import check_ready, make_plan

    if args.kept:
        return _go_on(args.kept, args.step)
    prefix, home = Path(sys.prefix), resolve_paths().home
    copy = kept.Kept.of(prefix, home)
    copy.lock()
    if copy.is_unfinished:
        raise UserError(
            f"An earlier update did not finish. To go back to before it, run: {copy.script}\n"
            f"If all works as it is, delete {copy.folder} instead."
        )
    plan = make_plan()
    source = without_logins(plan.installed.source or "")
    print_text(f"clawtrio {plan.version}, from {source} ({plan.installed.method}).")
    print_text(f"Available: {'; '.join(plan.news)}." if plan.news else "There is nothing newer.")
    if args.check or not plan.news:
        return _AVAILABLE if plan.news else 0
    config = load()
    service = Service.find(config.paths)
    check_ready(plan, config, service)
    # A service that someone has stopped stays so. One that has failed may be what the update is for.
    restarts = bool(service and service.state().active_state != "inactive")
    if args.dry_run:
        print_text(f"It would {f'stop {service.name}, and ' if service and restarts else ''}run:")
        print_text("\n".join(f"  {without_logins(shlex.join(command))}" for command in plan.commands))
        return 0
    record = kept.Record(
        plan=plan,
        places=kept.places_of(config.paths),
        restarts=restarts,
        backup=None if args.no_backup else _back_up(config),
        accounts=health.working_accounts(config) if restarts else [],
        watch_seconds=args.watch,
        launchers=kept.launchers_of(prefix, home),
    )
    copy.make(record)
    print_text(f"If the power fails before this ends, go back with: {copy.script}")
    copy.hand_over()


def _back_up(config: "Config") -> str | None:
    from clawtrio.backup import series

    if not config.paths.state_dir.is_dir():
        return None
    try:
        made, problems = series.add(config, "update")
    except UserError as error:
        raise UserError(f"{error}\nNothing was changed. --no-backup updates without a backup.") from None
    for problem in problems:
        print_error(f"warning: {problem}")
    print_text(f"Wrote the backup {made.path}.")
    return made.path


def _go_on(folder: Path, step: str) -> int:
    from clawtrio.update.attempt import Attempt
    from clawtrio.update.kept import Kept

    attempt = Attempt(copy := Kept(folder), _say)
    if step == "forward":
        return int(not attempt.forward())
    copy.lock()
    attempt.back()
    return 0


def _say(text: str) -> None:
    """A terminal that has closed, or a log on a full disk, must not stop an update halfway."""
    with suppress(OSError):
        print_text(text)
        sys.stdout.flush()
