"""The `exec` and `process` tools, and the rules that decide whether a command may run."""
