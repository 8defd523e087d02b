"""A reply's rounds of LLM requests and tool calls."""
