"""Hearing and speaking voice notes. Nothing here is imported before the first one."""
