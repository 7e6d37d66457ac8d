"""Who may use the API: the handshake, paired devices, and the dashboard's sign-in."""
