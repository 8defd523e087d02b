"""Finds the speech that is meant for the agent, among noise and other people's talk."""
