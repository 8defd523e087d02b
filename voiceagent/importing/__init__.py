"""`import`: a two-channel call from any agent, made a recording."""
