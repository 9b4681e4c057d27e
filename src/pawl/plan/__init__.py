"""The planner: how to organise a job over lanes. It is advice, and runs and writes nothing.

`selection` picks a pattern for a `request`, with `hints` from its words as a last resort. `planner`
gives the pattern its lanes, and `schedule` puts those in waves.
"""
