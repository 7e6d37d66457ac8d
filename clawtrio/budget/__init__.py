"""Spending caps: which ones hold, how much of each is used, and what happens at the limit."""
