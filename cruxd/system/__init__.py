"""Small, quick-to-import pieces of Linux plumbing that know nothing of threads or runs."""
