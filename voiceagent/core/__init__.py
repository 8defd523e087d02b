"""The task graph of one conversation."""
