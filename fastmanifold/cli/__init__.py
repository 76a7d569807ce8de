"""The `fastmanifold` command: arguments and messages, no mathematics."""
