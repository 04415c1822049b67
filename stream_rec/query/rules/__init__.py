"""Rules that rerank a scored list. A new rule is a module here with a `Rule`, added to `RULES`."""

from stream_rec.query.rules.base import Rule
from stream_rec.query.rules.diversity import Diversity
from stream_rec.query.rules.exploration import Exploration

RULES: tuple[Rule, ...] = (Diversity(), Exploration())
"""In the order in which they apply."""
