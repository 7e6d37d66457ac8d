"""The gateway's side of nodes: other machines that run commands for it. Start at `service.py`."""
