"""Frozen results. Terminal text, JSON, notebooks and the report all come from these."""
