# Three peers answer, read each other's answers and answer again. Then a fourth sums up.
objective: ${QUESTION:-What is the greatest risk in this project's design?}
rounds: 2
defaults:
  role: researcher
nodes:
  advocate:
    contract: {goal: Make the best case for the design as it stands.}
  sceptic:
    contract: {goal: Make the best case against it.}
  operator:
    contract: {goal: Say what it would be like to run in production.}
  chair:
    contract: {goal: "Say what the three agree on, and what is still open."}
edges:
  - advocate -> sceptic, operator
  - sceptic -> advocate, operator
  - operator -> advocate, sceptic
  - advocate, sceptic, operator -> chair
