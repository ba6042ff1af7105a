"""Tables as people save them, read without changing a value."""
