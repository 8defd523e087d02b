"""Realtime calls over WebRTC. `peer` and `media` need the extra, and are imported only when it is there."""
