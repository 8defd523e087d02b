"""Makes a copy of a recording that can be shared; docs/sharing.md says what stays."""
