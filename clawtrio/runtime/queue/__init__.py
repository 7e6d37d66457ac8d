"""The inbox and the outbox: what is owed, in which order, and the tasks that wait for it."""
