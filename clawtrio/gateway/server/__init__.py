"""Serves one TCP connection: as HTTP, or after an upgrade as a WebSocket."""
