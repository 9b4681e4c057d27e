"""What proposes changes to pawl itself. Each only proposes: a guard applies, and can take back.

`tuning` picks the search policy, and `retuning` has that done again after an ingest. `promotion`
moves the librarian through its modes. `lessons` learns from rollouts, and `forge` makes tools.
"""
