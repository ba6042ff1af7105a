"""Everything that idlegap writes to a user's disk."""
