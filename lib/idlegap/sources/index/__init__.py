"""Search indexes: live, dumped, or saved as snapshots."""
