"""The crew: lanes that work side by side, each under a contract and in a worktree of its own.

`plans` and `topology` read a file into a `graph`. `crew` begins, resumes and ends a run of it. The
`conductor` starts each `lane` when its turn comes, and `landing` merges what it made. The `board`
is the state of all lanes, folded from their events. `delegate` gives the same to an agent.
"""
