"""The coordinator's shell: it fetches the facts, and carries out what the rules decide."""
