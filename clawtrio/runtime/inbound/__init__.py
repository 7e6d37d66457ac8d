"""From a channel account to the inbox: access, routing, and the commit that accepts a message."""
