"""Keeps the control codes in users' data away from terminals, pages and spreadsheets."""

import re

CONTROL_CODE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"  # all but the tab and the two that end a line
REPLACEMENT = "\ufffd"


def without_control_codes(text: str) -> str:
    """Replace each control code. A carriage return goes too, since it could hide the text before it."""
    return re.sub(rf"{CONTROL_CODE}|\r(?!\n)", REPLACEMENT, text)
