import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_rec.contracts import cursor, limits


@given(st.lists(st.integers(0, 2**32 - 1)))
def test_a_cursor_keeps_its_items(items):
    assert list(cursor.decode(cursor.encode(items))) == items


def test_a_cursor_is_bounded():
    assert len(cursor.encode(range(limits.PAGED_ITEMS))) <= cursor.MAX_CHARACTERS < 6_000
    assert cursor.encode(range(limits.PAGED_ITEMS + 1)) is None


@pytest.mark.parametrize("text", ["2", "abc", "no spaces", "é"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="next_cursor"):
        cursor.decode(text)
