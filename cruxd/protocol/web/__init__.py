"""The page that people read on a phone."""
