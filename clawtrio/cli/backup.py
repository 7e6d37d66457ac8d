"""`clawtrio backup`. It exits with 1 if the archive lacks anything that belongs in it."""

import argparse
import signal
from contextlib import suppress
from pathlib import Path

from clawtrio.cli.output import print_error, print_json, print_text
from clawtrio.config import Config
from clawtrio.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    advice = "a new file, or a folder to make it in; default: this folder"
    parser.add_argument("archive", nargs="?", default=".", type=Path, metavar="PATH", help=advice)
    parser.add_argument("--json", action="store_true")


class _Stopped(BaseException):
    """A signal asked the backup to end. It is no Exception, so that nothing on the way handles it."""


def _stop(number: int, _: object) -> None:
    raise _Stopped(signal.Signals(number).name)


def run(args: argparse.Namespace) -> int:
    from clawtrio.backup.create import config_to_back_up, create, new_archive

    archive = args.archive.expanduser().absolute()
    if archive.is_dir():
        archive = new_archive(archive)
    config, problems = config_to_back_up()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has SIGHUP ignored.
            signal.signal(number, _stop)
    try:
        written = create(config, archive, is_config_whole=not problems)
    except (Exception, _Stopped) as error:
        _record(config, reason := _reason(error, archive))
        raise UserError(reason) from None
    written.problems.extend(problems)
    # The warnings are not recorded, since they can quote the config or the name of anyone's file.
    lacking = f"{archive} lacks something that belongs in it. `clawtrio backup` says what."
    _record(config, lacking if written.problems else None)
    for problem in written.problems:
        print_error(f"warning: {problem}")
    if args.json:
        print_json(written)
    else:
        print_text(f"Wrote {archive}: {written.files:,} files, {written.bytes / 1024:,.0f} KiB, from")
        print_text("\n".join(f"  {root}" for root in written.roots))
        if written.links:
            print_text(f"{len(written.links)} link(s) lead out of it, such as {written.links[0]}.")
        print("It holds keys and conversations, and is not encrypted.")
    return int(bool(written.problems))


def _reason(error: BaseException, archive: Path) -> str:
    from clawtrio.backup.create import disk_failure

    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return disk_failure(error, archive.parent)
    cause = f"{error} stopped it" if isinstance(error, _Stopped) else f"{type(error).__name__}: {error}"
    return f"No backup was written ({cause})."


def _record(config: Config, failure: str | None) -> None:
    from clawtrio.backup.failure import record_failure, record_success

    state_dir = config.paths.state_dir
    with suppress(OSError):  # A backup must work from a disk that is full or read-only.
        if not failure:
            record_success(state_dir)
        elif state_dir.is_dir():
            record_failure(state_dir, failure)
