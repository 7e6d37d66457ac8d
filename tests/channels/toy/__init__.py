"""A channel that exists only here, written as "Adding a channel" in docs/architecture.md says."""
