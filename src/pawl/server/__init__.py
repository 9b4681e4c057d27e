"""pawl for other programs. `mcp` serves memory, in the shapes that `memory_tools` defines."""
