"""`clawtrio backup`. It exits with 1 if the archive lacks anything that belongs in it."""

import argparse
import os
import time
from pathlib import Path

import msgspec

from clawtrio.cli.output import print_error, print_json, print_text
from clawtrio.config import Config, ConfigError, config_from_dict, load_config
from clawtrio.config.loader import locate
from clawtrio.config.tree import Report


def configure(parser: argparse.ArgumentParser) -> None:
    advice = "a new file, or a folder to make it in; default: this folder"
    parser.add_argument("archive", nargs="?", default=".", type=Path, metavar="PATH", help=advice)
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> int:
    from clawtrio.backup.create import create

    archive = args.archive.expanduser().absolute()
    if archive.is_dir():
        archive /= f"clawtrio-{time.strftime('%Y%m%d-%H%M%S')}.tar.gz"
    config, problems = _config()
    try:
        written = create(config, archive)
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        print_error(f"No backup was written ({reason}). Check the disk that holds {archive.parent}.")
        return 1
    written.problems.extend(problems)
    for problem in written.problems:
        print_error(f"warning: {problem}")
    if args.json:
        print_json(written)
    else:
        print_text(f"Wrote {archive}: {written.files:,} files, {written.bytes / 2**20:,.1f} MiB, from")
        print_text("\n".join(f"  {root}" for root in written.roots))
        if written.links:
            print_text(f"{len(written.links)} link(s) lead out of it, such as {written.links[0]}.")
        print("It holds keys and conversations, and is not encrypted.")
    return int(bool(written.problems))


def _config() -> tuple[Config, list[str]]:
    """The config, as far as it loads. A broken one must not prevent a backup."""
    try:
        return load_config(), []
    except ConfigError as error:
        config = config_from_dict({}, locate(os.environ, Report())[0])
        problem = f"Folders that only the config names are left out, until it is fixed. {error}"
        return msgspec.structs.replace(config, files=error.files), [problem]
