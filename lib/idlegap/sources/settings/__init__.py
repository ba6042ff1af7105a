"""Timers, where people set them. No file is ever executed."""
