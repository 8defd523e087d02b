"""Pipecat and LiveKit agents for bench_peers.py, and what they run on."""
