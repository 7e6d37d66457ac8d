"""`clawtrio cron`."""

import argparse
from typing import Any

from clawtrio.cli.options import whole_number
from clawtrio.cli.output import print_error, print_json, print_table, print_text
from clawtrio.cli.remote import add_options, connected
from clawtrio.errors import UserError

_Flag = argparse.BooleanOptionalAction


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, *aliases: str, of_job: bool = False) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary, aliases=aliases)
        added.set_defaults(action=name)
        if of_job:
            added.add_argument("id", help="the job's id")
        add_options(added)
        added.add_argument(
            "--timeout", type=whole_number(), metavar="MS", help="how long to wait for the gateway"
        )
        return added

    action("status", "show whether jobs run, and what is wrong with the stored ones")
    action("list", "list the jobs by their next run").add_argument(
        "--all", action="store_true", help="disabled ones too"
    )
    add = action("add", "add a job", "create")
    _job_flags(add)
    add.add_argument(
        "--disabled", dest="enabled", action="store_false", default=None, help="do not run it yet"
    )
    edit = action("edit", "change the given fields of a job", of_job=True)
    _job_flags(edit)
    edit.add_argument("--clear-agent", action="store_true", help="use the default agent")
    switch = edit.add_mutually_exclusive_group()
    switch.add_argument("--enable", dest="enabled", action="store_true", default=None)
    switch.add_argument("--disable", dest="enabled", action="store_false", default=None)
    action("enable", "let a job run", of_job=True)
    action("disable", "keep a job from running", of_job=True)
    action("rm", "remove a job", "remove", "delete", of_job=True)
    action("run", "run a job if it is due, and wait for it", of_job=True).add_argument(
        "--force", action="store_true", help="even if it is not due"
    )
    runs = action("runs", "show a job's latest runs")
    which = runs.add_mutually_exclusive_group(required=True)
    which.add_argument("job", nargs="?", metavar="ID", help="the job's id")
    which.add_argument("--id", help="the same, as Clawdbot takes it")
    runs.add_argument("--limit", type=whole_number(), default=50)


def _job_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--name")
    flag("--description")
    flag("--agent", help="the agent that runs it")
    when = parser.add_mutually_exclusive_group().add_argument
    when("--at", help="once: 20m, 18:00 or 2027-03-01T18:00")
    when("--every", help="an interval, like 12h")
    when("--cron", metavar="EXPR", help="an expression, like '0 7 * * 1-5'")
    flag("--tz", help="the zone of --at or --cron, like Europe/Berlin or tokyo; default: the config's")
    what = parser.add_mutually_exclusive_group().add_argument
    what("--system-event", metavar="TEXT", help="a reminder, raised in the main session")
    what("--message", metavar="TEXT", help="a task, done in a session of its own")
    flag("--session", choices=("main", "isolated"), help="follows from --system-event or --message")
    flag("--wake", choices=("now", "next-heartbeat"), help="when the main session hears a task's result")
    flag("--delete-after-run", action="store_true", default=None, help="remove a one-off job once it has run")
    flag("--keep-after-run", dest="delete_after_run", action="store_false", default=None)
    flag("--model")
    flag("--thinking", metavar="LEVEL")
    flag("--timeout-seconds", type=whole_number(), metavar="N")
    flag("--deliver", action=_Flag, help="send a task's answer to a chat; --to implies it")
    flag("--channel", help="default: the last one used")
    flag("--to", help="the chat's id")
    flag("--best-effort-deliver", action=_Flag, help="run even with no chat to deliver to")
    flag("--post-prefix", help="begins the report to the main session")
    flag("--post-mode", choices=("summary", "full"))
    flag("--post-max-chars", type=whole_number(), metavar="N")


def run(args: argparse.Namespace) -> None:
    from clawtrio.gateway.client import DEFAULT_SECONDS

    method, params = _request(args)
    seconds = args.timeout / 1000 if args.timeout else None if args.action == "run" else DEFAULT_SECONDS
    with connected(args) as client:
        result = client.call(method, params, timeout=seconds)
        status = result if args.action == "status" else client.call("cron.status")
    if args.action == "rm" and not result["removed"]:
        raise UserError(f"There is no job {args.id}. 'clawtrio cron list --all' shows the ids.")
    if args.json or args.action not in ("list", "status"):
        print_json(result)
    elif args.action == "list":
        _print_jobs(result["jobs"], status["enabled"])
    else:
        next_run = _time(status["nextWakeAtMs"], _usual_zone())
        print_text(f"{status['jobs']} job(s) in {status['storePath']}. Next run: {next_run}")
    for problem in status.get("problems", ()):
        print_error(f"warning: {problem}")
    if not status["enabled"]:
        print_error("warning: no job runs by itself while cron.enabled is false.")


def _request(args: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    match args.action:
        case "status":
            return "cron.status", {}
        case "list":
            return "cron.list", {"includeDisabled": args.all}
        case "add":
            fields = _fields(args)
            if "schedule" not in fields or not (args.message or args.system_event):
                raise UserError("Give one of --at, --every and --cron, and --system-event or --message.")
            return "cron.add", fields
        case "edit":
            patch = _fields(args) | ({"agentId": None} if args.clear_agent else {})
            return "cron.update", {"id": args.id, "patch": patch}
        case "enable" | "disable":
            return "cron.update", {"id": args.id, "patch": {"enabled": args.action == "enable"}}
        case "rm":
            return "cron.remove", {"id": args.id}
        case "run":
            return "cron.run", {"id": args.id, "mode": "force" if args.force else "due"}
        case _:
            return "cron.runs", {"id": args.job or args.id, "limit": args.limit}


def _fields(args: argparse.Namespace) -> dict[str, Any]:
    turn = _given(
        message=args.message,
        model=args.model,
        thinking=args.thinking,
        timeoutSeconds=args.timeout_seconds,
        deliver=args.deliver,
        channel=args.channel,
        to=args.to,
        bestEffortDeliver=args.best_effort_deliver,
    )
    isolation = _given(
        postToMainPrefix=args.post_prefix,
        postToMainMode=args.post_mode,
        postToMainMaxChars=args.post_max_chars,
    )
    payload = {"kind": "agentTurn", **turn} if turn else None
    if args.system_event is not None:
        if turn or isolation:
            raise UserError(
                "The flags for a model, delivery and posting go with --message, not --system-event."
            )
        payload = {"kind": "systemEvent", "text": args.system_event}
    return _given(
        name=args.name,
        description=args.description,
        agentId=args.agent,
        enabled=args.enabled,
        deleteAfterRun=args.delete_after_run,
        schedule=_schedule(args),
        sessionTarget=args.session,
        wakeMode=args.wake,
        payload=payload,
        isolation=isolation or None,
    )


def _schedule(args: argparse.Namespace) -> dict[str, Any] | None:
    from clawtrio.automation.times import interval_ms, moment_ms, zone_of
    from clawtrio.cli.time_zones import find_zone
    from clawtrio.clock import now_ms

    zone = find_zone(args.tz) if args.tz else _usual_zone()
    if args.at:
        return {"kind": "at", "atMs": moment_ms(args.at, zone_of(zone), now_ms())}
    if args.cron:
        return _given(kind="cron", expr=args.cron, tz=zone)
    if args.tz:
        raise UserError("--tz goes with --at or --cron.")
    return {"kind": "every", "everyMs": interval_ms(args.every)} if args.every else None


def _usual_zone() -> str | None:
    """None means the host's. `connected` reports a config that does not load."""
    from clawtrio.config import ConfigError, load_config

    try:
        return load_config().agents.defaults.user_timezone
    except ConfigError:
        return None


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _print_jobs(jobs: list[Any], cron_is_on: bool) -> None:
    if jobs:
        zone = _usual_zone()
        rows = (_row(job, zone, cron_is_on) for job in jobs)
        print_table(("ID", "Name", "Schedule", "Next", "Status", "Target", "Agent"), rows)
    else:
        print("No cron jobs.")


def _row(fields: Any, zone: str | None, cron_is_on: bool) -> tuple[str, ...]:
    import msgspec

    from clawtrio.automation.jobs import At, Job
    from clawtrio.automation.status import is_waiting, result_words, standing
    from clawtrio.automation.time_words import schedule_words
    from clawtrio.automation.times import zone_of
    from clawtrio.clock import now_ms

    job = msgspec.convert(fields, Job)
    state, stands = job.state, standing(job)
    result = result_words(state.last_status, state.last_undelivered) or "idle"
    if stands == "finished":
        status = result if state.last_undelivered else stands
    elif cron_is_on and is_waiting(job, now_ms()):
        status = "waiting"
    else:
        status = {"scheduled": result, "running": stands}.get(stands, "disabled")
    return (
        job.id,
        job.name[:40],
        "once" if isinstance(job.schedule, At) else schedule_words(job.schedule, zone_of(zone), now_ms()),
        _time(state.next_run_at_ms if cron_is_on else None, zone),
        status,
        job.session_target,
        job.agent_id or "default",
    )


def _time(epoch_ms: int | None, zone: str | None) -> str:
    from clawtrio.automation.times import format_moment, zone_of

    return "none" if epoch_ms is None else format_moment(epoch_ms, zone_of(zone))
