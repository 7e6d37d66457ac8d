"""Tools that call back into the gateway. They act on the hub as a `Caller`, never over a socket."""
