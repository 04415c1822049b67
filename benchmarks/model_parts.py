"""What each part of the model gains: the figures of `stream-rec evaluate` with that part switched off."""

from benchmarks.real_logs import FILES, protocol_of
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.protocol import MethodOutput
from stream_rec.evaluation.stream import RATINGS_ONLY, learner_answers
from stream_rec.model.model import Model

RATING_PARTS = (
    {},
    {"corrector": False},
    {"contrast": False},
    {"implicit_term": False},
    {"factors": 0},
    {"step": "sgd"},
)
RANKING_PARTS = ({}, {"train_reranker": False}, {"transitions": False}, {"ranking_factors": 0}, RATINGS_ONLY)


def rmse(protocol, changes):
    model = Model(ModelSettings(**RATINGS_ONLY, **changes), protocol.rating_scale)
    return protocol.figures(MethodOutput(model.learn(protocol.events).predicted)).rmse


def hit_rate(protocol, changes):
    return protocol.figures(learner_answers(protocol, ModelSettings(**changes), ["ranks"])).hit_rate_at_10


def print_table(title, measure, parts, protocols):
    print(f"| {title} | {' | '.join(protocols)} |\n|---|{'---|' * len(protocols)}")
    for changes in parts:
        label = ", ".join(f"`{name} = {str(value).lower()}`" for name, value in changes.items()) or "Defaults"
        print(
            f"| {label} | {' | '.join(f'{measure(protocol, changes):.4f}' for protocol in protocols.values())} |",
            flush=True,
        )
    print()


def main():
    protocols = {name: protocol_of(name) for name in FILES}
    print_table(
        "RMSE", rmse, RATING_PARTS, {name: protocol for name, protocol in protocols.items() if len(protocol.rated)}
    )
    print_table("Hit rate at 10", hit_rate, RANKING_PARTS, protocols)


if __name__ == "__main__":
    main()
