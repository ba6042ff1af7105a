"""From observations in logs to a diagnosis."""
