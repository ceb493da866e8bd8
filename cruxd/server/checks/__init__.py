"""Checks: the tests and the review of a thread's branch, and where its work stands."""
