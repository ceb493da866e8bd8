"""Threads, the run queue and their witnesses, kept in one database behind one API."""
