"""The librarian: it decides about each new note, and can only hide one, never drop it.

`statements` reads a note, and `rules` sets it against older ones. `librarian` asks those, or a
model, and appends the decision with its transitions.
"""
