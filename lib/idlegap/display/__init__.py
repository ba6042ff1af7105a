"""Findings as sentences, charts and HTML, in the language of the reader."""
