"""The index of a large memory, kept in PostgreSQL so that no process has to hold it.

It has a layer for the words, and one for each encoder's vectors. A layer is cut into blocks of
consecutive seqs, so a write appends to one block, and an erasure rebuilds one.
All of it is derived from the memories: it is made on demand, and a copy of the store leaves it out.
"""
