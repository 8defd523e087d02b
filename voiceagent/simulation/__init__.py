"""`simulate`: a synthesised caller for an agent."""
