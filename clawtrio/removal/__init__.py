"""Stops what a person has under way, and deletes what is kept of a person or a session.

`service.py` has the steps in their order. `selection.py` decides what is someone's, `transcripts.py` finds
it among the transcripts, and `files.py` deletes files. `results.py` has what is reported.
"""
