"""Eigensolvers, the sparse factor, principal axes, classical scaling and SMACOF."""
