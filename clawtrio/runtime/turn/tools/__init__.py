"""Tools that hand work or replies to the queue. They act as their `Caller`, and open no socket to the API."""
