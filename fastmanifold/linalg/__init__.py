"""Eigensolvers, principal axes and classical scaling."""
