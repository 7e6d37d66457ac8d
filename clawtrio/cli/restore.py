"""`clawtrio restore`."""

import argparse
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from clawtrio.cli.output import print_error, print_json, print_table, print_text
from clawtrio.config import ConfigError, load_config
from clawtrio.config.loader import locate
from clawtrio.config.tree import Report


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("archive", type=Path, metavar="ARCHIVE")
    add("--dry-run", action="store_true", help="check the archive and show where it would go")
    add("--force", action="store_true", help="move aside the files that are in the way")
    advice = "where a folder goes that was hidden or outside the home"
    add("--place", action="append", default=[], type=_place, metavar="OLD=NEW", help=advice)
    add("--json", action="store_true")


def _place(text: str) -> tuple[str, Path]:
    old, _, new = (part.strip() for part in text.partition("="))
    if not (old and new):
        raise argparse.ArgumentTypeError("write it as /srv/notes=~/notes")
    return os.path.normpath(old), Path(os.path.normpath(Path(new).expanduser().absolute()))


def run(args: argparse.Namespace) -> None:
    from clawtrio.backup.restore import restore

    paths = locate(os.environ, Report())[0]
    done = restore(args.archive.expanduser(), paths, dict(args.place), force=args.force, dry_run=args.dry_run)
    for warning in () if args.dry_run else _warnings(done.places.values()):
        print_error(f"warning: {warning}")
    if args.json:
        print_json(done)
        return
    print_text(f"The backup of {done.created_at} {'is whole' if args.dry_run else 'is restored'}.")
    print_table(("FROM", "TO"), done.places.items())
    for folder in done.kept:
        print_text(f"What was there before is in {folder}")
    if not args.dry_run:
        print("Stop the gateway that it came from before you start this one: they share their accounts.")
    elif done.occupied:
        print_text(f"Restoring it needs --force, since there are files in {', '.join(done.occupied)}.")


def _warnings(places: Iterable[str]) -> Iterator[str]:
    from clawtrio.backup.contents import describe
    from clawtrio.backup.manifest import contains
    from clawtrio.journal.schema import problem_of

    try:
        config = load_config()
    except ConfigError as error:
        yield str(error)
        return
    used = [root.path for root in describe(config)[0].roots]
    for place in places:
        if not any(contains(root, place) for root in used):
            yield f"The config does not name {place}. Set its new place there."
    if problem := problem_of(config.paths.state_dir):
        yield problem
