"""Pipeline and pool settings held against the rules."""
