"""Items' terms, and the index of them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model.content.index import ContentIndex
from stream_rec.model.content.terms import MOST_TERMS, terms_of


def terms(**fields):
    return set(np.frombuffer(terms_of(CatalogEntry(**fields)), "<u4").tolist())


def test_words_match_whatever_their_case_form_or_markup():
    assert terms(title="Café-CRÈME") == terms(title="cafe\u0301 crème")
    assert terms(description="<p>Wool&nbsp;sock</p>") == terms(description="sock, wool")
    assert terms(title="Kettles") == terms(title="kettle")
    assert terms(title="红色跑鞋") & terms(title="蓝色跑鞋")
    assert not terms(title="tea") & terms(categories=("tea",))


def test_prices_match_when_they_are_near():
    assert terms(properties={"price": 20}) == terms(properties={"price": 24.5}) != terms(properties={"price": 200})


def test_a_long_description_crowds_out_nothing_else():
    short = {"title": "Red running shoe", "categories": ("Shoes",), "properties": {"brand": "Acme"}}
    long = terms(**short, description=" ".join(f"word{number}" for number in range(1_000)))
    assert (len(long), long >= terms(**short)) == (MOST_TERMS, True)


def test_nearer_embeddings_share_more_terms_at_any_scale():
    one, other = np.random.default_rng(0).normal(size=(2, 384))
    own, near, far, unrelated = (
        terms(embedding=vector.astype("<f4").tobytes())
        for vector in (one, 1e20 * (one + other / 4), one + other, other)
    )
    assert len(own & near) > len(own & far) > len(own & unrelated)


@given(st.lists(st.lists(st.tuples(st.integers(0, 20), st.sets(st.integers(0, 8))), max_size=9), max_size=9))
def test_after_any_changes_each_term_lists_exactly_its_items(batches):
    index, latest = ContentIndex(), {}
    for batch in batches:
        for item, own in batch:
            index.put(item, np.array(list(own), "<u4").tobytes())
        latest |= dict(batch)
        arrays = index.arrays()
        for term, record in zip(index.to_arrays()["content_hashes"], arrays.terms, strict=False):
            listed = arrays.postings[record["start"] :][: record["items"]] // MOST_TERMS
            assert sorted(listed) == sorted(item for item, own in latest.items() if term in own)
        assert arrays.described[0] == sum(map(bool, latest.values()))
