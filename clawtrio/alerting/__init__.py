"""Finds the faults that need a person, and tells the owner. The list itself is `clawtrio/alerts.py`.

`service.py` starts the watchers and the teller. `accounts.py`, `parked_watch.py`, `jobs.py`, `disk.py` and
`checks.py` each make the alerts of one subject. `ledger.py` decides what is news, `wording.py` words it, and
`teller.py` delivers it.
"""
