"""Measuring pawl. `retrieval` scores memory on labelled `haystacks`; `scenarios` compares depths."""
