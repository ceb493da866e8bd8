"""The sandbox of a run, and of a project's `setup` and `test`."""
