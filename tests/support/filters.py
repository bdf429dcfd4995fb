"""Makes random filters whose poles are well inside the unit circle."""

import numpy as np

from support import random_values


def stable_polynomials(taps, poles, dtype, seed=0):
    """Returns b and a. The sum of a's other magnitudes is below a[0] = 1, which makes it stable."""
    b, feedback = random_values((taps,), dtype, seed + 1), random_values((poles,), dtype, seed + 2)
    return b, np.r_[1, 0.8 * feedback / abs(feedback).sum()].astype(dtype)


def stable_sections(count, dtype, seed=0):
    """Each section is close to the identity, so that a long cascade is well conditioned."""
    rows = [stable_polynomials(3, 2, dtype, 3 * (count * seed + i)) for i in range(count)]
    return np.array([np.r_[a + b / 4, a] for b, a in rows], dtype)
