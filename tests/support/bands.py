"""Expands packed matrices to dense ones, and makes random ones that are well conditioned."""

import numpy as np

from support import random_values, widened


def corners(lower, upper, size):
    row = np.arange(-upper, lower + 1)[:, None] + np.arange(size)
    return (row < 0) | (row >= size)


def dense(ab, lower, upper):
    size = ab.shape[-1]
    diagonal, column = np.nonzero(~corners(lower, upper, size))
    a = np.zeros((*ab.shape[:-2], size, size), np.result_type(ab.dtype, "f8"))
    a[..., column + diagonal - upper, column] = ab[..., diagonal, column]
    return a


def widths(ab, lower):
    return (ab.shape[-2] - 1, 0) if lower else (0, ab.shape[-2] - 1)


def hermitian(ab, lower):
    return mirrored(dense(ab, *widths(ab, lower)))


def mirrored(triangle):
    return (triangle + triangle.swapaxes(-1, -2).conj()) * (1 - np.eye(triangle.shape[-1]) / 2)


def dominant(batch, lower, upper, size, dtype, seed=0):
    """Returns random, diagonally dominant packed matrices with NaN in their corners.

    If `lower` or `upper` is 0, each is also one triangle of a positive definite matrix.
    """
    ab = random_values((*batch, lower + upper + 1, size), dtype, seed)
    ab[..., upper, :] += 4 * (lower + upper) + 6
    return np.where(corners(lower, upper, size), np.nan, ab).astype(dtype)


def product(ab, lower, upper, x):
    """Multiplies packed matrices by `x` in higher precision, without making them dense."""
    size, x = ab.shape[-1], widened(x)
    y = np.zeros(np.broadcast_shapes((*ab.shape[:-2], 1, 1), x.shape), x.dtype)
    for row, offset in enumerate(range(-upper, lower + 1)):
        columns = slice(max(-offset, 0), max(size - max(offset, 0), 0))
        rows = slice(max(offset, 0), max(size + min(offset, 0), 0))
        y[..., rows, :] += ab[..., row, columns, None] * x[..., columns, :]
    return y


def backward_error(ab, lower, upper, x, b):
    """Returns the largest residual of an equation, relative to its terms, in units of epsilon."""
    x = np.asarray(x)
    sizes = product(
        abs(ab), lower, upper, np.ones_like(x.real) * abs(x).max(-2, keepdims=True)
    ) + abs(b)
    return float((abs(product(ab, lower, upper, x) - b) / sizes).max() / np.finfo(x.dtype).eps)


def hard_matrices(width, size, dtype):
    """Returns matrices by name that are hard to solve, since none is diagonally dominant."""
    random = random_values((2 * width + 1, size), dtype)
    hollow, drifting = random.copy(), np.zeros_like(random)
    hollow[width], hollow[width - 1], hollow[width + 1] = 0, 3 + random[0] / 9, -3 - random[0] / 9
    # With pivoting, the coupling between the partitions of this matrix would grow exponentially.
    drifting[width - 1 : width + 2] = [[1], [-0.9], [-0.9]]
    scales = np.exp2(np.random.default_rng(0).integers(-20, 20, size + 2 * width))
    unequal = np.nan_to_num(dominant((), width, width, size, dtype))
    unequal *= np.lib.stride_tricks.sliding_window_view(scales, size)
    # This matrix exchanges pairs of unknowns, so any diagonal block that starts or ends within a
    # pair is singular.
    pairs = np.zeros_like(random)
    pairs[width, [0, -1]], pairs[width - 1, 2::2], pairs[width + 1, 1::2] = 1, 1, 1
    return {
        "pairs": pairs,
        "random": random,
        "hollow": hollow,
        "drifting": drifting,
        "unequal rows": unequal,
    }
