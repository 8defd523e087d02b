"""The server behind `voiceagent engines`."""
