"""The librarian: it decides about each new note, and can only hide one, never drop it.

`statements` reads a note with the English in `vocabulary`, `changes` tells whether one ends
another, and `rules` makes a decision of that. `librarian` takes it, or a model's from `asking`,
and appends it with its transitions.
"""
