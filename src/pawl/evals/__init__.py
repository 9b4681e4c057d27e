"""Measuring pawl.

An `evaluation` runs the tasks of a `suite`, has each rollout judged by its `verifier`, and keeps
the score on a `sheet`; `comparison` sets two side by side. `retrieval` and `answers` score memory
on labelled `haystacks`, `scenarios` compares its rules of depth, and `curation` its librarian.
"""
