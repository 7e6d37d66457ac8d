"""WhatsApp, as a linked device. neonize is imported only under `child`, which runs as its own process."""
