"""One period of the report: its figures, its history, and what stands between it and an all-clear."""
