"""An index held against its catalogue."""
