"""Workspaces, and the headless run of their notebooks."""
