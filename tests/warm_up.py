"""Compiles the kernels that consumers and services use, into Numba's cache."""

from consumers.learning.batch_learner import warm_up as warm_up_learning
from stream_rec.query.warm_up import warm_up as warm_up_lists
from stream_rec.settings import StoredSettings

if __name__ == "__main__":
    warm_up_learning(StoredSettings())
    warm_up_lists()
