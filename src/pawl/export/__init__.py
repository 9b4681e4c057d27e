"""A stored run, for readers other than pawl.

`transcript` puts the events in the order of a conversation. `atif` and `markdown` render that.
"""
