"""Reactions: what features do about the end of a run, after that ending has committed."""
