"""The learner in memory beside River's BiasedMF, on MovieLens 1M. Each predicts every rating and then learns it."""

import time

import numpy as np

from benchmarks.real_logs import protocol_of
from benchmarks.river_script import biased_mf
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.protocol import rating_errors, select
from stream_rec.model.model import Model

BATCH = 10_000
RUNS = 5


def ours(protocol):
    """With the default settings, so it learns to rank as well."""
    Model(ModelSettings(), protocol.rating_scale).learn(select(protocol.events, slice(100)))  # Compiling is not timed.
    started = time.process_time()
    model = Model(ModelSettings(), protocol.rating_scale)
    batches = (select(protocol.events, slice(start, start + BATCH)) for start in range(0, len(protocol), BATCH))
    predicted = np.concatenate([model.learn(batch).predicted for batch in batches])
    return time.process_time() - started, predicted


def river(protocol):
    rows = list(zip(*(column.tolist() for column in protocol.events[:3]), strict=True))
    started = time.process_time()
    model, predicted = biased_mf(), []
    for user, item, rating in rows:
        predicted.append(model.predict_one(user, item))
        model.learn_one(user, item, rating)
    return time.process_time() - started, np.clip(predicted, *protocol.rating_scale)


def fastest(learner, protocol):
    return min((learner(protocol) for _ in range(RUNS)), key=lambda run: run[0])


def main():
    protocol = protocol_of("ml-1m")
    runs = {"stream-rec": fastest(ours, protocol), "River BiasedMF": fastest(river, protocol)}
    print("| Learner | Events/s | CPU µs an event | Times River | RMSE |\n|---|---|---|---|---|")
    for name, (seconds, predicted) in runs.items():
        ratio = runs["River BiasedMF"][0] / seconds
        speed = f"{len(protocol) / seconds:,.0f} | {1e6 * seconds / len(protocol):.2f} | {ratio:.1f}"
        print(f"| {name} | {speed} | {rating_errors(predicted, protocol.events.ratings)[0]:.4f} |")


if __name__ == "__main__":
    main()
