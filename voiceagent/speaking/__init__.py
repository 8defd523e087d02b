"""From a reply's text to the speaker."""
