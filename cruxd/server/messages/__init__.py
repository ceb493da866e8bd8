"""Messages: what is said to a thread, its attachments, and whether a worker has heard it."""
