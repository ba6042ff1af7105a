"""Reads the common forms of Ruby in a pipeline. No Ruby is run, and nothing but an event can be touched."""
