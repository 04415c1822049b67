"""Cold start. A tag's row follows the mean of its members, and a newcomer starts from the mean of its tags."""

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.vectors import add_scaled, set_scaled
from stream_rec.model.state.journal import Journal, touch
from stream_rec.model.state.rows import NONE, ROW_TAGS, ItemArrays

_PRIOR_COUNT = 5
"""A tag starts as if it had this many members at zero."""
_MEMORY = 500


@inline
def _tag_count(tags: Indices) -> int:
    count = 0
    while count < ROW_TAGS and tags[count] != NONE:
        count += 1
    return count


@inline
def inherit_bias(items: ItemArrays, tags: Indices) -> float:
    count = _tag_count(tags)
    bias = 0.0
    for place in range(count):
        bias += items.head[tags[place]].bias / count
    return bias


@inline
def inherit(vector: Floats, tag_vectors: Floats, tags: Indices) -> None:
    """Add the mean of the tags' vectors."""
    count = _tag_count(tags)
    for place in range(count):
        add_scaled(vector, 1 / count, tag_vectors[tags[place]])


@inline
def is_milestone(count: int) -> bool:
    """Members update their tags only at 2, 4, 8... events, so that a busy member hardly outweighs a quiet one."""
    return count > 1 and count & (count - 1) == 0


@inline
def _follow(mean: Floats, rate: float, member: Floats) -> None:
    set_scaled(mean, 1 - rate, mean)
    add_scaled(mean, rate, member)


@inline
def report_ratings(items: ItemArrays, journal: Journal, tags: Indices, bias: float, factors: Floats) -> None:
    for place in range(_tag_count(tags)):
        touch(journal, tags[place])
        tag = items.head[tags[place]]
        tag.ratings += 1
        rate = 1 / min(tag.ratings + _PRIOR_COUNT, _MEMORY)
        tag.bias += rate * (bias - tag.bias)
        _follow(items.factors[tags[place]], rate, factors)


@inline
def report_ranking(items: ItemArrays, journal: Journal, tags: Indices, target: Floats, context: Floats) -> None:
    for place in range(_tag_count(tags)):
        touch(journal, tags[place])
        tag = items.head[tags[place]]
        tag.departures += 1
        rate = 1 / min(tag.departures + _PRIOR_COUNT, _MEMORY)
        _follow(items.target[tags[place]], rate, target)
        _follow(items.context[tags[place]], rate, context)
