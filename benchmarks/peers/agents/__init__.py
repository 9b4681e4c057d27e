"""pawl beside mini-swe-agent, pydantic-ai and deepagents, under one scripted model.

`scripted` is the model, `contenders` starts each agent (the peers through `drivers/`), `trial` runs
one on a script, and `costs` measures it. `mishaps` holds what goes wrong, and `judges` the tests.
"""
