"""The worker contract as pure functions: what a run printed, how it ended, what is said of it."""
