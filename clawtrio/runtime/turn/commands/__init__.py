"""Chat commands, which the gateway answers itself."""
