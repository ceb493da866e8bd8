"""The page that people read on their phone, served beside the API on the TCP listener."""
