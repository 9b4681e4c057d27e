"""OpenTelemetry spans, derived from the event stream. `tracing.py` is the way in."""
