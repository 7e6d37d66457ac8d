"""Who may use the API: the shared secret, paired devices, the dashboard's sign-in, and scopes."""
