"""The shared words: case settings, table schemas, findings and errors."""
