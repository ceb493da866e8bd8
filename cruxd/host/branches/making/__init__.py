"""Making a thread's worktree: its base, its files, and a fresh attempt."""
