"""From logs and tables to attempts. Each source of them is a module."""
