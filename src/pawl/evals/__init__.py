"""Measuring pawl.

`retrieval` scores memory on labelled `haystacks`, and `scenarios` compares its rules of depth.
"""
