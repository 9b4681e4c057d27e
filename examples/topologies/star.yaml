# One hub splits the work, the spokes work at once, and the hub's second node gathers it.
objective: Say what stands between this project and a release.
defaults:
  role: researcher
nodes:
  hub:
    contract: {goal: "Say what the project promises, and where its code, tests and docs are."}
  code:
    contract: {goal: List what is unfinished in the code.}
  tests:
    contract: {goal: List the promises that no test covers.}
  docs:
    contract: {goal: List what the docs get wrong.}
  summary:
    contract: {goal: Rank all that was found by how much it would hurt a user.}
edges:
  - hub -> code, tests, docs -> summary
