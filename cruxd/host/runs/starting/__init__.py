"""From an assignment to a live worker: its brief, its environment and its keeper."""
