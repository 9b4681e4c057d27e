"""pawl beside other projects, on the same work in one run.

Each peer is installed from PyPI, pinned, in an environment of its own under `.peers/`.
"""
