"""What a command found, in a form that prints as a table, as JSON or as a page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

Row = Mapping[str, float | None]

LEARNER = "stream_rec"
LABELS = {
    LEARNER: "stream-rec",
    "own_most_recent": "Own most recent",
    "own_most_frequent": "Own most frequent",
    "together": "Occur together",
    "running_mean": "Running mean",
    "biases_only": "Biases only",
    "biased_mf": "Biased MF",
    "textbook_svdpp": "Textbook SVD++",
    "truncated_svd": "Truncated SVD",
    "most_popular": "Most popular",
    "trending": "Trending",
    "transitions": "Item transitions",
    "no_implicit_term": "No implicit term",
    "before": "Before tuning",
    "tuned": "Tuned",
    "home": "Home",
    "discovery": "Discovery",
    "product_page": "Product page",
    "sameness": "Sameness",
    "pages": "Mean of the pages",
    "rmse": "RMSE",
    "mae": "MAE",
    "hit_rate_at_10": "Hit rate at 10",
    "ndcg_at_10": "NDCG at 10",
    "coverage": "Coverage",
    "precision_at_10": "Precision at 10",
    "rated_precision_at_10": "Among rated",
}
LOWER_IS_BETTER = ("rmse", "mae", "sameness")
_FIRST_TABLE = ("home", "discovery", "product_page", "sameness")


class Chart(NamedTuple):
    title: str
    x_label: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[float | None]]
    log_x: bool = False


class Table(NamedTuple):
    columns: list[str]
    rows: Mapping[str, Row]


class Results(NamedTuple):
    title: str
    rows: Mapping[str, Row]
    """Figures by method. A figure that does not apply is None."""
    notes: Sequence[str]
    charts: Iterable[Chart]
    """Read once, and only for a page."""
    details: Mapping[str, object]
    """What JSON has besides the rows."""

    def tables(self) -> list[Table]:
        """The pages' figures and then the others, each with only the figures and the methods that apply."""
        rows = self.rows.values()
        columns = [name for name in next(iter(rows)) if any(row[name] is not None for row in rows)]
        groups = ([name for name in columns if (name in _FIRST_TABLE) == first] for first in (True, False))
        return [
            Table(group, {name: row for name, row in self.rows.items() if any(row[each] is not None for each in group)})
            for group in groups
            if group
        ]

    def is_best(self, column: str, value: float | None) -> bool:
        values = [figure for row in self.rows.values() if (figure := row[column]) is not None]
        return len(values) > 1 and value == (min if column in LOWER_IS_BETTER else max)(values)


def label(name: str) -> str:
    return LABELS.get(name, name)


def cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
