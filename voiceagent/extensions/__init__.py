"""What observes a conversation and asks things of it. The core imports none of these."""
