"""The sections in which a comparison is shown."""

from collections.abc import Callable, Sequence

from idlegap.compare.result import Comparison, Difference, OtherReading
from idlegap.core.display.blocks import Block, Verdict, grid, inputs_grid
from idlegap.core.display.highlight import highlighted
from idlegap.core.display.language import _, duration, ngettext
from idlegap.core.display.unchecked import unchecked_blocks
from idlegap.core.notebook_terms import option

MOST_COLUMN_ROWS = 200  # in a table with a row for each column; high, so that every column is normally shown
MOST_SAMPLE_ROWS = 30  # room for the samples of all three kinds of difference


def _has_unpaired_rows(comparison: Comparison) -> bool:
    return bool(not comparison.key and comparison.only_old and comparison.only_new)


def headline(comparison: Comparison) -> str:
    """Return the verdict of a comparison, in words."""
    if comparison.identical:
        return ngettext(
            "The old and the new query agree on the {n} row.",
            "The old and the new query agree on all {n} rows.",
            comparison.old_rows,
        )
    if _has_unpaired_rows(comparison):
        return _(
            "The old and the new query disagree. Rows that only the old one returns: {lost}. Rows that only the new "
            "one returns: {gained}. A changed row counts on both sides, unless --key names its "
            "identifying column.",
            lost=comparison.only_old,
            gained=comparison.only_new,
        )
    if comparison.only_old or comparison.only_new or comparison.changed:
        return _(
            "The old and the new query disagree. The new one loses {lost} of the rows, adds {gained} and "
            "changes {changed}.",
            lost=comparison.only_old,
            gained=comparison.only_new,
            changed=comparison.changed,
        )
    if comparison.only_old_columns or comparison.only_new_columns:
        return _("The old and the new query return different columns.")
    return _("The old and the new query agree on a full load, but not when they resume part of the way through.")


def other_reading(suggestion: OtherReading) -> str:
    """Return the advice that suggests an option for reading the values in another way."""
    with_its_value = option(suggestion.option, suggestion.value)
    match suggestion.option:
        case "--numbers":
            return _(
                "Some values of {column} differ as text, but may be equal as numbers. If they are numbers, "
                "give {option}.",
                column=suggestion.value,
                option=with_its_value,
            )
        case "--text":
            return _(
                "{column} was read as numbers. If it holds codes, give {option}.",
                column=suggestion.value,
                option=with_its_value,
            )
        case "--ignore":
            return _(
                "{column} has no heading. If it only numbers the rows, give {option}.",
                column=suggestion.value,
                option=with_its_value,
            )
        case "--null":
            return _(
                "If the text “{text}” stands for no value, give {option}.", text=suggestion.value, option=with_its_value
            )
        case "--dates":
            return _(
                "{column} may hold the same dates, spelled in two ways. To read them as dates, give {option}.",
                column=suggestion.value,
                option=with_its_value,
            )
        case "--quoted-tabs":
            return _(
                "Tabs were read as `mariadb -B` writes them. If quotes enclose values, as in CSV, give {option}.",
                option=option(suggestion.option),
            )
        case "--skip-totals":
            return _("If the last row only sums up the others, give {option}.", option=option(suggestion.option))


def summary(comparison: Comparison) -> list[Block]:
    blocks: list[Block] = [Verdict(headline(comparison), comparison.status), *unchecked_blocks(comparison.unchecked)]
    blocks += map(other_reading, comparison.other_readings)
    if comparison.held_back:
        blocks.append(
            _("Rows that the new query holds back now, and returns a little later: {n}.", n=comparison.held_back)
        )
    if comparison.tolerance:
        blocks.append(
            _(
                "Numbers may differ by up to {tolerance}. Rows that pass only by that: {n}.",
                tolerance=comparison.tolerance,
                n=comparison.within_tolerance,
            )
        )
    rows = (
        (_("Rows"), comparison.old_rows, comparison.new_rows),
        (_("Run time"), duration(comparison.old_seconds), duration(comparison.new_seconds)),
        *((name, _("present"), _("absent")) for name in comparison.only_old_columns),
        *((name, _("absent"), _("present")) for name in comparison.only_new_columns),
        *((_("Type of {column}", column=name), old, new) for name, (old, new) in comparison.type_changes.items()),
    )
    return [*blocks, *grid(("", _("Old"), _("New")), rows, most=MOST_COLUMN_ROWS)]


def differences(comparison: Comparison) -> list[Block]:
    changes = {"only_old": _("only in old"), "only_new": _("only in new"), "changed": _("changed")}

    def values(sample: Difference) -> Sequence[object]:
        if not sample.column:
            return sample.old, sample.new
        old, new = ("NULL" if text is None else f"“{text}”" for text in (sample.old, sample.new))
        return highlighted(old, new)

    rows = ((changes[sample.change], sample.key, sample.column, *values(sample)) for sample in comparison.samples)
    total = comparison.only_old + comparison.only_new + sum(comparison.changed_by_column.values())
    origin = ""
    if comparison.differences_from:
        total = len(comparison.samples)
        origin = _(
            "These are examples of what differs when both queries resume after {value}. differences.csv has them all.",
            value=comparison.differences_from,
        )
    return [
        origin,
        *grid((_("Column"), _("Rows changed")), comparison.changed_by_column.items(), most=MOST_COLUMN_ROWS),
        *grid((_("Difference"), _("Key"), _("Column"), _("Old"), _("New")), rows, total, most=MOST_SAMPLE_ROWS),
    ]


def watermarks(comparison: Comparison) -> list[Block]:
    rows = (
        (resumed.last_value, resumed.old_rows, resumed.new_rows, _("the same") if resumed.identical else _("different"))
        for resumed in comparison.watermarks
    )
    return grid((_("Resuming after"), _("Old"), _("New"), _("Rows")), rows)


def limits(comparison: Comparison) -> list[Block]:
    """Return the section on what the comparison does not show."""
    return [_("This holds for the data as it is now. Other data could still give a difference.")]


def next_step(comparison: Comparison) -> list[Block]:
    if comparison.identical:
        return []
    return [
        _(
            "Do not release the new query until each difference is explained. The saved result (--out) lists "
            "them all in differences.csv."
        )
    ]


SECTIONS: dict[str, Callable[[Comparison], list[Block]]] = {
    "summary": summary,
    "differences": differences,
    "watermarks": watermarks,
    "limits": limits,
    "next_step": next_step,
    "inputs": lambda comparison: inputs_grid(comparison.inputs),
}
