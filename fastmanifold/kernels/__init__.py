"""Compiled loops, one algorithm to a file. Callers allocate every array and validate it."""
