"""Takeovers: a person goes on with the conversation of a thread, while its runs wait."""
