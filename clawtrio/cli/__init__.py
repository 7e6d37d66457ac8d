"""The `clawtrio` command. Each subcommand is a module offering `configure(parser)` and `run(args)`."""
