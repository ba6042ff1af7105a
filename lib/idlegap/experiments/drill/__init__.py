"""The lab's experiment on the user's own pipeline. This is the only code that writes to a user's database."""
