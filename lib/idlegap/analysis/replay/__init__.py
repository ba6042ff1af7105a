"""Works out the documents that a pipeline makes of its rows."""
