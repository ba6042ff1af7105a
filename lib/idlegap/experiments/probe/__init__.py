"""Leaves connections idle for different times, to see who cuts first."""
