"""pawl's peers in memory. Each module runs in its peer's environment, where pawl is not."""
