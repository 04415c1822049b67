"""The reranker's networks. Each adds one layer of rectified units to a weighted sum of its inputs."""

from stream_rec.model.batch import Floats
from stream_rec.model.reranking.inputs import MET, NEW, BasketInput, Input
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.simd.lanes import WIDTH, broadcast, greater, lesser, load, root, store, total
from stream_rec.model.simd.vectors import add_scaled, bounded, clear, dot
from stream_rec.model.state.rows import CANDIDATE_INPUTS, CONTEXT_INPUTS, HIDDEN_UNITS, NETWORKS, Record

_DIRECT_RATE, _UNIT_RATE = 0.2, 0.05
_KEPT = 1 - 1 / 20_000
"""Of Adagrad's sums, at each step."""
_NEGLIGIBLE_ERROR = 1e-3


@inline
def _input_count(state: Record, network: int) -> int:
    if network == NEW and state.has_baskets:
        return int(BasketInput.END.value)
    return CANDIDATE_INPUTS if network == MET else int(Input.AGE.value)


@inline
def add_context(shared: Record, state: Record) -> None:
    """The part of each unit's sum that is the same for all candidates."""
    for network in range(NETWORKS):
        for unit in range(0, HIDDEN_UNITS, WIDTH):
            sums = broadcast(0)
            for place in range(CONTEXT_INPUTS):
                at = (CANDIDATE_INPUTS + place) * HIDDEN_UNITS + unit
                sums += state.context[place] * load(shared.rerank_hidden[network], at)
            store(state.context_sums[network], unit, sums)


@inline
def forward(shared: Record, state: Record, network: int, inputs: Floats, units: Floats) -> float:
    """The score, which is about log₂ of the chance that the item comes next."""
    weights, count, score = shared.rerank_hidden[network], _input_count(state, network), broadcast(0)
    for unit in range(0, HIDDEN_UNITS, WIDTH):
        even, odd = load(state.context_sums[network], unit), broadcast(0)
        for place in range(0, count, 2):
            even += inputs[place] * load(weights, place * HIDDEN_UNITS + unit)
            odd += inputs[place + 1] * load(weights, (place + 1) * HIDDEN_UNITS + unit)
        store(units, unit, greater(even + odd, 0))
        score += load(units, unit) * load(shared.rerank_output[network], unit)
    for place in range(0, count, WIDTH):
        score += load(inputs, place) * load(shared.rerank_direct[network], place)
    return float(total(score) + shared.rerank_offset[network])


@inline
def _add_gradient(shared: Record, state: Record, network: int, candidate: int) -> None:
    error, inputs, units = state.errors[candidate], state.inputs[candidate], state.units[candidate]
    add_scaled(state.direct_gradient, error, inputs)
    add_scaled(state.output_gradient, error, units)
    if abs(error) < _NEGLIGIBLE_ERROR:
        return
    for unit in range(0, HIDDEN_UNITS, WIDTH):
        errors = error * load(shared.rerank_output[network], unit) * lesser(load(units, unit) * 1e9, 1)
        store(state.unit_errors, unit, load(state.unit_errors, unit) + errors)
        for place in range(_input_count(state, network)):
            at = place * HIDDEN_UNITS + unit
            store(state.hidden_gradient, at, load(state.hidden_gradient, at) + inputs[place] * errors)


@inline
def _step(weights: Floats, squares: Floats, gradient: Floats, rate: float) -> None:
    for at in range(0, len(weights), WIDTH):
        slopes = load(gradient, at)
        sums = load(squares, at) * _KEPT + slopes * slopes
        store(squares, at, greater(sums, 1e-9))
        store(weights, at, bounded(load(weights, at) + rate * slopes / root(sums + 1)))


@subroutine
def step(shared: Record, state: Record, network: int) -> None:
    """One step of Adagrad on the errors of the network's candidates. Its sums fade, so it never stops learning."""
    clear(state.hidden_gradient)
    clear(state.direct_gradient)
    clear(state.output_gradient)
    clear(state.unit_errors)
    for candidate in range(state.candidate_count):
        if state.networks[candidate] == network:
            _add_gradient(shared, state, network, candidate)
    _step(
        shared.rerank_direct[network],
        shared.rerank_direct_squares[network],
        state.direct_gradient,
        _DIRECT_RATE,
    )
    _step(
        shared.rerank_output[network],
        shared.rerank_output_squares[network],
        state.output_gradient,
        _UNIT_RATE,
    )
    # An input's weights share one sum, which keeps the stored record small.
    squares = shared.rerank_hidden_squares[network]
    for place in range(CANDIDATE_INPUTS + CONTEXT_INPUTS):
        span = slice(place * HIDDEN_UNITS, (place + 1) * HIDDEN_UNITS)
        gradient, weights = state.hidden_gradient[span], shared.rerank_hidden[network][span]
        if place >= CANDIDATE_INPUTS:
            add_scaled(gradient, state.context[place - CANDIDATE_INPUTS], state.unit_errors)
        squares[place] = max(squares[place] * _KEPT + dot(gradient, gradient) / HIDDEN_UNITS, 1e-9)
        size = _UNIT_RATE / (squares[place] + 0.01) ** 0.5
        for unit in range(0, HIDDEN_UNITS, WIDTH):
            store(weights, unit, bounded(load(weights, unit) + size * load(gradient, unit)))
