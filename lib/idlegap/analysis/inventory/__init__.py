"""Each connection: who cuts it first, and whether its guard is in time."""
