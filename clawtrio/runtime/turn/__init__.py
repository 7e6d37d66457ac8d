"""From a claimed message to its reply: a turn of the model, or a chat command."""
