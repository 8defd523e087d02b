"""A client for each vendor's protocol."""
