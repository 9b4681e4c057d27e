"""What the model can do, and what stands between its call and the deed.

`definition.tool` makes a tool of a typed function. `files`, `search` and `command` hold the five
built-in tools. `toolbox.Toolbox` runs a turn's calls, each through the `middleware` stack.
"""
