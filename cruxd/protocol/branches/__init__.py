"""A thread's branch: its worktree, its diff and its merge."""
