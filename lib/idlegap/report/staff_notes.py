"""Counts the notes of what staff corrected by hand. Their own words never reach the page."""

import re
from collections import Counter
from collections.abc import Iterable

from idlegap.logs.events import Incident

_PRICE = r"(?:price|pre[cç]o|precio)s?"
# In English, Portuguese and Spanish. The first pattern that matches decides, and any other note counts as "other".
_WORDS_FOR = {
    "no_price": (
        rf"\b(?:no|without|missing|lost|sem|sin|falta|faltando) (?:an? |its |o |el )?{_PRICE}"
        rf"|{_PRICE} (?:is |was )?(?:missing|empty|blank|gone|vazio|vac[ií]o|sumiu)"
    ),
    "wrong_price": (
        rf"\b(?:wrong|incorrect|old|outdated) {_PRICE}"
        rf"|{_PRICE} (?:is |was )?(?:wrong|incorrect|outdated|errado|incorreto|antigo|equivocado|antiguo)"
    ),
    "not_found": r"(?:not in|missing from) (?:the )?search|(?:fora d|aparece n)a busca|aparece en (?:el|la) b[uú]s",
    "wrong_stock": r"\b(?:stock|estoque|existencias)\b",
}


def _problem_in(note: str) -> str:
    return next((problem for problem, words in _WORDS_FOR.items() if re.search(words, note, re.IGNORECASE)), "other")


def count_by_problem(notes: Iterable[Incident]) -> dict[str, int]:
    """Return how many notes report each kind of problem, such as `no_price`."""
    return dict(Counter(_problem_in(note.what) for note in notes))
