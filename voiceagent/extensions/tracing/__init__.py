"""A call as OpenTelemetry spans. docs/tracing.md lists them and their attributes."""
