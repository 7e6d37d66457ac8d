"""The connected WebSocket clients, and the events that they are sent."""
