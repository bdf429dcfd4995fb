"""Shapes drawn from a seed, so that no kernel is tuned to them."""

import math

import numpy as np

from harness.case import Shape


def random_shape(rng: np.random.Generator, rank: int, elements: float) -> Shape:
    """Draws a shape of about `elements` elements, whose lengths are 2 or more."""
    shares, shape = sorted(rng.dirichlet(np.full(rank, 2.0))), list[int]()
    for i, share in enumerate(shares):
        shape.append(max(2, round((elements / math.prod(shape)) ** (share / sum(shares[i:])))))
    return tuple(rng.permutation(shape).tolist())


def _is_prime(n: int) -> bool:
    return all(n % factor for factor in range(2, math.isqrt(n) + 1))


def _is_smooth(n: int) -> bool:
    return 30 ** n.bit_length() % n == 0


def with_random_factors(rng: np.random.Generator, shape: Shape, axes: Shape) -> Shape:
    """Rounds the lengths of a third of `axes` up to primes, and a third to 2-3-5-smooth numbers."""
    lengths = list(shape)
    for axis in axes:
        wanted = (_is_prime, _is_smooth, bool)[rng.integers(3)]
        while not wanted(lengths[axis]):
            lengths[axis] += 1
    return tuple(lengths)
