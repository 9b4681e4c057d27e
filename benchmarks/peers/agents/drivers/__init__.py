"""One program a peer, run in the peer's own environment. Its argument is a `Job` as JSON."""
