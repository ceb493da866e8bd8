"""The worker contract as pure functions: what a run is told, what it may do, how it ended."""
