"""Memory: whole turns and notes, and a search over them that needs no language model.

`memory.Memory` is the way in. `importing/` reads files, and `write/` appends to the `store`, from
which `index/` is derived. `remote/` keeps a large one in PostgreSQL.
`search/` ranks memories, and `recall/` picks the evidence.
`sources/` keeps it current with imported files, and `scopes` adds shared and personal notes.
`librarian/` hides outdated notes. `kv/` gives a program's own keyed values the same search.
"""
