"""Small, quick-to-import pieces of plumbing that know nothing of threads or runs."""
