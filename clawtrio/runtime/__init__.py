"""The path of a message: `inbound/` accepts it, `queue/` holds it and its reply, and `turn/` answers it.

`inbound` imports `turn`, which imports `queue`. `app.py` builds the parts and hands each what it uses.
"""
