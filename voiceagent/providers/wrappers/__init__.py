"""Providers that stand in front of another."""
