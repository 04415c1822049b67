"""Arithmetic on padded vectors and on lanes, for the kernels."""

from stream_rec.model.batch import Floats
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import (
    WIDTH,
    Lanes,
    broadcast,
    floor,
    from_bits,
    greater,
    lesser,
    load,
    store,
    to_bits,
    total,
)

BOUND = 8.0
"""No factor's size exceeds this, whatever the settings and the events, so nothing overflows."""
_MANTISSA = float(2**23)


@inline
def dot(left: Floats, right: Floats) -> float:
    products = broadcast(-0.0)
    for at in range(0, len(left), WIDTH):
        products += load(left, at) * load(right, at)
    return float(total(products))


@inline
def bounded(values: Lanes) -> Lanes:
    return greater(lesser(values, BOUND), -BOUND)


@inline
def add_scaled(target: Floats, scale: float, source: Floats) -> None:
    for at in range(0, len(target), WIDTH):
        store(target, at, load(target, at) + scale * load(source, at))


@inline
def move(factors: Floats, rate: float, direction: Floats) -> None:
    """`add_scaled` for learned factors, which stay within the bound."""
    for at in range(0, len(factors), WIDTH):
        store(factors, at, bounded(load(factors, at) + rate * load(direction, at)))


@inline
def set_scaled(target: Floats, scale: float, source: Floats) -> None:
    for at in range(0, len(target), WIDTH):
        store(target, at, scale * load(source, at))


@inline
def clear(target: Floats) -> None:
    for at in range(0, len(target), WIDTH):
        store(target, at, 0)


@inline
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inline
def exp2(powers: Lanes) -> Lanes:
    """2 ** powers, to five digits. Powers stop at ±40, clear of the tiny floats that CPUs are slow with."""
    powers = greater(lesser(powers, 40), -40)
    whole = floor(powers + 0.5)
    fraction = powers - whole
    series = 1 + fraction * (
        0.6931472 + fraction * (0.2402265 + fraction * (0.0555041 + fraction * (0.0096181 + fraction * 0.0013334)))
    )
    return series * from_bits((whole + 127) * _MANTISSA)


@inline
def log2(values: Lanes) -> Lanes:
    """The logarithm of positive values, to five places."""
    whole = floor(to_bits(values) * (1 / _MANTISSA) - 126.5)
    near_one = values * from_bits((127 - whole) * _MANTISSA)
    ratio = (near_one - 1) / (near_one + 1)
    square = ratio * ratio
    return whole + ratio * (2.8853901 + square * (0.9617967 + square * 0.5770780))
