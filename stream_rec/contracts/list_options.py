"""The choices that a request and an A/B variant both make about a list."""

from typing import Annotated, Literal

from pydantic import Field

StrategyName = Literal["ranking", "rating", "neighbours", "trending"]
"""Each is built in stream_rec/query/strategies."""
Fraction = Annotated[float, Field(ge=0, le=1)]
