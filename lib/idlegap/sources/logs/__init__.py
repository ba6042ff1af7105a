"""Logs of any layout, read into one table of observations: unwrap, find the time, join, classify."""
