"""Logs, tables, databases, indexes and pipeline files, read into typed tables."""
