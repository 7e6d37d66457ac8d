"""The journal, in SQLite: inbox, outbox, poll cursors, the session index, usage and traces.

`database.Journal` runs transactions. Every other module here holds plain blocking functions of a
connection, which the runtime composes into them.
"""
