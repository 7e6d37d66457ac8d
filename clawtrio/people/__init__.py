"""The household: who is in it, who holds each agent, and which session and folders are whose.

`records.py` is what is remembered, `persons.py` makes the people from that and the config, `household.py`
answers questions about them, and `seats.py` gives a turn its `Seat`. None of those does I/O, apart from
the file of records. `roster.py` keeps the `Household` in step with the disk.
"""
