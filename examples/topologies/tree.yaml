# The star, with one spoke grown into a branch and one taken away.
include: star.yaml
nodes:
  docs: null
  code:
    contract: {goal: Merge the two lists that you are given into one.}
  errors:
    contract: {goal: List the errors that the code swallows.}
  stubs:
    contract: {goal: List the stubs and the TODOs.}
edges:
  - hub -> errors, stubs -> code
