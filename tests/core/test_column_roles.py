import pytest

from idlegap.core.column_roles import holds_a_time, marks_edits, marks_writes, may_be_moved


@pytest.mark.parametrize("name", ["updated_at", "lastModified", "last_mod", "date_maj", "atualizado_em", "mtime"])
def test_a_column_that_moves_with_each_edit(name):
    assert marks_edits(name) and marks_writes(name) and may_be_moved(name)


@pytest.mark.parametrize(
    "name",
    ["credited_at", "exchange_date", "model_launched_at", "alternate_from", "expires_at", "revisit_at", "saved_until"],
)
def test_a_repair_must_not_take_these_for_edit_times(name):
    assert not may_be_moved(name) and not marks_writes(name)


def test_a_counter_is_no_time():
    assert [holds_a_time(name) for name in ("revision", "update_id", "created_at")] == [False, False, True]


@pytest.mark.parametrize("name", ["timestamp", "synced_at", "last_sync_at", "revised_at"])
def test_bookkeeping_may_be_moved_but_a_window_on_it_may_be_meant(name):
    assert may_be_moved(name) and not marks_edits(name)
