"""Thin layers that fit pawl to other frameworks. Each needs its extra, and none loads unasked."""
