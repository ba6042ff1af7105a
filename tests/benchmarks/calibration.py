"""Prints the figures of docs/method.md: how often verdicts on simulated services are right."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise, product
from multiprocessing import get_context

from tests.support.services import KINDS
from tests.support.traffic import TRAFFIC_KINDS
from tests.support.verdicts import KINDS_IN_FILES, outcome_of

FIRST_SEED = 11_000  # the model was tuned, and is tested, on seeds below this
SHUFFLED_STEP = 5  # every fifth service is judged again with its outcomes shuffled
GROUPS = {"tables": (*KINDS, *TRAFFIC_KINDS), "files": KINDS_IN_FILES}
BANDS = (0, 0.6, 0.8, 0.95, 0.99, 1.01)


def share(flags):
    flags = [flag for flag in flags if flag is not None]
    return f"{sum(flags)} of {len(flags)}" if flags else ""


def print_kinds(outcomes):
    print("| Trouble | Right | Undetermined | Sure and wrong | Truth not ruled out | Interval holds |")
    for kind in (*dict.fromkeys(outcome.kind for outcome in outcomes), "all"):
        own = [outcome for outcome in outcomes if kind in (outcome.kind, "all")]
        cells = (
            share(outcome.is_right for outcome in own),
            str(sum(outcome.found.cause == "undetermined" for outcome in own)),
            share(not outcome.is_right for outcome in own if outcome.is_sure),
            share(outcome.keeps_the_truth for outcome in own),
            share(outcome.holds_the_limit for outcome in own),
        )
        print(f"| {kind.capitalize()} | {' | '.join(cells)} |")


def print_bands(outcomes):
    print("| Probability given | Right |")
    given = [(outcome.found.probabilities.get(outcome.found.cause, -1), outcome.is_right) for outcome in outcomes]
    for low, high in pairwise(BANDS):
        print(
            f"| {low:.0%} to {min(high, 1):.0%} | {share(right for chance, right in given if low <= chance < high)} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=50, help="of each kind")
    parser.add_argument("--only", choices=GROUPS, help="the services that are read from tables, or from files")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    asked = parser.parse_args()
    chosen = [kind for name, own in GROUPS.items() if asked.only in (None, name) for kind in own]
    kinds, seeds = zip(*product(chosen, range(asked.first_seed, asked.first_seed + asked.services)), strict=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        outcomes = list(pool.map(outcome_of, kinds, seeds, chunksize=8))
        print_kinds(outcomes)
        print_bands(outcomes)
        wrong = (
            (one.kind, seed, one.found.cause) for one, seed in zip(outcomes, seeds, strict=True) if not one.is_right
        )
        print("Not right, from files:", [entry for entry in wrong if entry[0] in KINDS_IN_FILES])
        print(
            "Clear, though failing or with data missing:",
            share(outcome.is_falsely_clear for outcome in outcomes if not outcome.may_be_clear),
            [(outcome.kind, seed) for outcome, seed in zip(outcomes, seeds, strict=True) if outcome.is_falsely_clear],
        )
        print(
            "Healthy, and not clear:",
            share(
                outcome.is_a_false_alarm
                for outcome in outcomes
                if outcome.true_causes == ["none"] and outcome.may_be_clear
            ),
        )
        tables = sum(kind not in KINDS_IN_FILES for kind in kinds)
        shuffled = pool.map(
            partial(outcome_of, shuffled=True), kinds[:tables:SHUFFLED_STEP], seeds[:tables:SHUFFLED_STEP]
        )
        print("Shuffled outcomes that name a timer:", share(outcome.names_a_timer for outcome in shuffled))


if __name__ == "__main__":
    main()
