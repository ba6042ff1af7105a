"""One model of the sync: what polls, what is looked up, and how the watermark moves."""
