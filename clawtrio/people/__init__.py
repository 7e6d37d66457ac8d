"""The household: who is in it, who holds each agent, and which session and folders are whose.

`person.py`, beside this package, has the types and says what a home is. These decide, and do no I/O:

    persons.py      makes the people from the config, the pairings and the records
    household.py    answers questions about them, their agents and their sessions
    seats.py        gives a turn its role and folders
    folders.py      where those folders are
    moves.py        groups that have got a new id
    names.py        display names, made safe to show
    overview.py     describes the household to its owner
    references.py   finds a person's id in the config, and takes it out

These read or write files, and block:

    records.py      `people.json`, which keeps what was decided once
    roster.py       keeps the `Household` in step with the disk
    changes.py      adds and renames people, links and unlinks ids, and sets roles
    sharing.py      says what a link or an unlink would give to whom
    approval.py     approves a pairing under a name or with a role
    holders.py      records who holds an agent, and moves folders when ids change
    leaving.py      takes a person out; the package `removal` then stops their work
"""
