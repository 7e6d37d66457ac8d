"""What starts a turn when nobody writes: cron jobs, heartbeats, wakes and webhooks. `service.py` joins them.

A job        `jobs.py` is its record, `editing.py` makes one, `authors.py` says whose it is
Kept         `job_list.py`, over `store.py` (jobs.json), `progress.py` (the journal) and `run_log.py`
Changed      `cron.py`, for the API, `cron_tool.py` and `reminders.py`
Run          `scheduler.py` starts it when `schedule.py` and `backlog.py` say so. `turns.py` is its work,
             `runs.py` its end, and `refusals.py` what its chat's service says afterwards
The others   `heartbeats.py`, `hooks.py` and `system_events.py`. `targets.py` finds the chat for all
"""
