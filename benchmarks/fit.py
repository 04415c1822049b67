"""The batch fit beside Surprise's default SVDpp, on the published folds of MovieLens 100K.

Both start from ratings in memory. Our time covers all that `fit` trains, the ranking factors included.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import surprise

from benchmarks.peers import rating_rows, surprise_trainset
from benchmarks.real_logs import published_folds
from stream_rec.cli.measuring import EPOCHS
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.folds import held_out_rmse
from stream_rec.evaluation.protocol import select
from stream_rec.model.batch import EventBatch
from stream_rec.model.offline.batch_fit import fit_model

SCALE = (1.0, 5.0)
Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float, float]:
    """The result, wall seconds and CPU seconds."""
    start, cpu_start = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - start, time.process_time() - cpu_start


def ours(train: EventBatch, test: EventBatch) -> tuple[float, ...]:
    fit_model(ModelSettings(), SCALE, test, 2)  # Loads the compiled kernels.
    fitted, *seconds = timed(partial(fit_model, ModelSettings(), SCALE, train, EPOCHS))
    return held_out_rmse(fitted.model, test), *seconds


def theirs(train: EventBatch, test: EventBatch) -> tuple[float, ...]:
    shuffled = select(train, np.random.default_rng(0).permutation(len(train.users)))  # Time order costs it 0.01 RMSE.
    trainset = surprise_trainset(list(rating_rows(shuffled)), SCALE)
    model, *seconds = timed(partial(surprise.SVDpp(random_state=0).fit, trainset))
    return surprise.accuracy.rmse(model.test(rating_rows(test)), verbose=False), *seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, choices=range(1, 6), default=5)
    count = parser.parse_args().folds
    folds = list(islice(published_folds(), count))
    own, peer = (np.mean([side(*fold) for fold in folds], axis=0) for side in (ours, theirs))
    print(f"| ML-100K, mean of {count} published folds | RMSE | Wall s | CPU s |\n|---|--:|--:|--:|")
    print("| stream-rec `fit` | {:.4f} | {:.3f} | {:.3f} |".format(*own))
    print("| Surprise SVDpp | {:.4f} | {:.3f} | {:.3f} |".format(*peer))
    print("| Surprise's time over ours | | {:.0f} | {:.0f} |".format(*(peer / own)[1:]))


if __name__ == "__main__":
    main()
