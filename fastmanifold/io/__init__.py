"""Data files, atomic writes and saved models."""
