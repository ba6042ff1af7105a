"""Notebooks for bugs that strike on the first edit of the day. Programs import `idlegap.api`."""
