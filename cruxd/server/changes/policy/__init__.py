"""The coordinator's decisions as pure functions: gates, stall rules and the nudge policy."""
