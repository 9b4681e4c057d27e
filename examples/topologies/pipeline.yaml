# Each node hears what the one before it found, and starts from what that one landed.
objective: Find the weakest error message in the project, and improve it.
nodes:
  scout:
    role: researcher
    tools: [read_file, search_files]
    contract:
      goal: Find the error message that helps a user least. Give its file and line.
  writer:
    role: builder
    contract:
      goal: Rewrite that message so that it names the cause and the fix.
      ownership: [src, tests]
  reviewer:
    role: reviewer
    contract:
      goal: Block the change unless the new message is true and its tests match.
edges:
  - scout -> writer -> reviewer
