"""Takes the agent's voice out of the microphone in a room that rings."""
