"""The two ways to evaluate a log: as a stream, and in folds."""

from collections import Counter
from collections.abc import Callable, Iterator

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.pages import PAGES
from stream_rec.evaluation.protocol import MethodOutput, Protocol, Scale, select
from stream_rec.evaluation.results import LEARNER, Chart, Results, label
from stream_rec.evaluation.stream import learner_answers
from stream_rec.model.batch import EventBatch

Progress = Callable[[int], None]
CURVE_POINTS, PAGE_CURVE_POINTS = 25, 8


def evaluate_stream(protocol: Protocol, settings: ModelSettings, with_baselines: bool, advance: Progress) -> Results:
    answers = {LEARNER: learner_answers(protocol, settings)}
    if with_baselines:
        from stream_rec.evaluation.baselines import baselines  # SciPy's solvers are slow to import.

        for name, found in baselines(protocol, settings):
            answers[name] = found
            advance(1)
    lists = Counter(sample.page for sample in protocol.samples)
    pages_note = (
        "Shares of lists that held a wanted item: "
        + ", ".join(f"{lists[page]:,} for {label(page).lower()}" for page in PAGES)
        + "."
    )
    note = (
        f"Each event was predicted and then learned: {len(protocol.rated):,} ratings, "
        f"{len(protocol.ranked):,} events ranked, {len(protocol.listed):,} lists for coverage."
    )
    rows = {name: protocol.figures(found)._asdict() for name, found in answers.items()}
    return Results(
        "Evaluation on a stream",
        rows,
        [pages_note, note],
        _curves(protocol, answers),
        {"ranked_events": len(protocol.ranked), "lists": {page: lists[page] for page in PAGES}},
    )


def _curves(protocol: Protocol, answers: dict[str, MethodOutput]) -> Iterator[Chart]:
    later = [span for span in protocol.stretches(PAGE_CURVE_POINTS * 2) if span[1] > len(protocol) // 2 + 1]
    for page in PAGES:
        rates = {
            name: [protocol.page_hit_rate(found.pages or {}, page, *span) for span in later]
            for name, found in answers.items()
        }
        yield Chart(f"{label(page)} in each stretch", "Events", [stop for _, stop in later], rates)
    answers = {name: found._replace(pages=None) for name, found in answers.items()}
    stretches = protocol.stretches(CURVE_POINTS)
    stops = [stop for _, stop in stretches]
    for title, spans in (("so far", [(0, stop) for stop in stops]), ("in each stretch", stretches)):
        curves = {name: [protocol.figures(found, *span) for span in spans] for name, found in answers.items()}
        for figure in ("rmse", "hit_rate_at_10"):
            lines = {name: [getattr(point, figure) for point in curve] for name, curve in curves.items()}
            yield Chart(f"{label(figure)} {title}", "Events", stops, lines)


def evaluate_folds(
    events: EventBatch,
    scale: Scale,
    settings: ModelSettings,
    count: int,
    epochs: int,
    with_baselines: bool,
    advance: Progress,
) -> Results:
    from stream_rec.evaluation.folds import assign_folds, average, score_fold

    fold_of_event, folds = assign_folds(events, count), []
    for fold in range(count):
        train, test = select(events, fold_of_event != fold), select(events, fold_of_event == fold)
        folds.append(score_fold(train, test, scale, settings, epochs, with_baselines))
        advance(1)
    figures = {LEARNER: average([fold.figures for fold in folds])}
    for name in dict.fromkeys(name for fold in folds for name in fold.baselines):
        figures[name] = average([fold.baselines[name] for fold in folds if name in fold.baselines])
    losses = [sum(epoch) / len(epoch) for epoch in zip(*(fold.losses for fold in folds if fold.losses), strict=True)]

    notes, gain = [f"The mean of {count} random folds."], None
    if losses:
        notes.append("Training RMSE by epoch: " + " ".join(f"{loss:.4f}" for loss in losses))
    if plain := figures.get("no_implicit_term"):
        gain = (plain.rmse or 0) - (figures[LEARNER].rmse or 0)
        notes.append(f"The implicit term gains {gain:.4f} RMSE.")
    details = {
        "hit_rate_at_10": None,
        "ndcg_at_10": None,
        "implicit_gain": gain,
        "loss_by_epoch": losses,
        "folds": [fold.figures._asdict() for fold in folds],
    }
    rows = {name: found._asdict() for name, found in figures.items()}
    chart = Chart("Training RMSE by epoch", "Epoch", range(1, len(losses) + 1), {LEARNER: losses})
    return Results("Evaluation in folds", rows, notes, [chart], details)
