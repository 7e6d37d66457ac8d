"""Alerts for jobs that have failed or been switched off, and for a file of jobs that cannot be used."""

from collections.abc import Collection
from sqlite3 import Connection

from clawtrio.alerting.wording import cause
from clawtrio.alerts import Alert, Alerts
from clawtrio.automation.authors import rights_of, role_of_job
from clawtrio.automation.cron import Cron
from clawtrio.automation.jobs import Change, Job
from clawtrio.automation.turns import was_stop_announced
from clawtrio.errors import UserError
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot

MAX_NAME_CHARS = 80


async def report_jobs(alerts: Alerts, snapshot: Snapshot, queue: WorkQueue, cron: Cron) -> None:
    problems = (await cron.overview()).problems if cron.enabled else []
    alerts.report("job-file", [_file_alert(snapshot, problems)] if problems else [])
    try:
        jobs = await cron.jobs() if cron.enabled else []
    except UserError:
        return  # What is known of the jobs holds until the file can be read.
    before = {alert.key.partition("/")[0]: alert for alert in alerts.by_scope.get("jobs", ())}
    failed = [job for job in jobs if job.state.last_status == "error"]
    announced = await queue.read(_announced, failed) if failed else ()
    found = [_job_alert(snapshot, job, job.id in announced) for job in failed]
    # A skipped run, as under a spent budget, does not show that the job works.
    skipped = (job for job in jobs if job.enabled and job.state.last_status == "skipped")
    found += [before[job.id] for job in skipped if job.id in before]
    alerts.report("jobs", sorted(found, key=lambda alert: alert.key))


def may_change_alerts(alerts: Alerts, change: object) -> bool:
    """`report_jobs` reads all jobs, which a run that goes well, as the one before did, is not worth."""
    assert isinstance(change, Change)
    if change.action in ("added", "updated") or change.status == "error":
        return True
    return any(alert.key.partition("/")[0] == change.job_id for alert in alerts.by_scope.get("jobs", ()))


def _announced(db: Connection, jobs: Collection[Job]) -> set[str]:
    return {job.id for job in jobs if not job.enabled and was_stop_announced(db, job)}


def _file_alert(snapshot: Snapshot, problems: list[str]) -> Alert:
    problem = f"The file of jobs has a fault. {cause(snapshot, problems[0])}"
    fix = (
        "Reminders on the dashboard, or `clawtrio cron status`, lists every fault. "
        "The file is read again when it is saved."
    )
    return Alert("file", problem, fix, "The file of jobs is in order again.")


def _job_alert(snapshot: Snapshot, job: Job, is_announced: bool) -> Alert:
    """Someone else's job is named by its id, as its name and its error may tell what it is about."""
    household = snapshot.household
    person = household.person(rights_of(household, job.creator).asker) if job.creator else household.owner
    if role_of_job(household, job) == "owner" and person in (None, household.owner):
        name, why = f'The job "{job.name[:MAX_NAME_CHARS]}"', f" {cause(snapshot, job.state.last_error)}"
    else:
        name, why = f"The job `{job.id}` of {person.name if person else 'someone else'}", ""
    runs = f"Reminders on the dashboard, or `clawtrio cron runs {job.id}`, says why."
    remove, resolved = f"`clawtrio cron rm {job.id}`", f"{name} has run again, or was removed."
    if job.enabled:
        fix = f"{runs} It will be tried again, unless you remove it there or with {remove}."
        return Alert(job.id, f"{name} failed.{why}", fix, resolved)
    fix = f"{runs} Resume or remove it there, or with `clawtrio cron enable {job.id}` or {remove}."
    # A job that was changed after its last run was switched off by a person.
    is_told = is_announced or job.updated_at_ms > (job.state.last_run_at_ms or job.updated_at_ms)
    return Alert(f"{job.id}/off", f"{name} failed, and is switched off.{why}", fix, resolved, is_told)
