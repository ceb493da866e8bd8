"""All that is particular to an agent CLI, behind one interface."""
