"""`App` serves an agent; docs/serve.md describes it. The rest of this package is internal."""

from voiceagent.server.app import App

__all__ = ["App"]
