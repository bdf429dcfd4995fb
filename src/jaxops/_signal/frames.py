"""Cuts signals into frames and overlap-adds frames, in XLA. Frames are ``[..., frame, point]``.

Point j of frame t is sample ``t * hop + j - lead``. Both functions work on blocks of `hop` samples.
"""

import functools
import operator

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.padding import padded

# Frames of up to this many blocks take one slice for each block. More slices would make the program
# too long.
_MAX_SLICES = 16


def cut(x: jax.Array, frames: int, length: int, hop: int, lead: int) -> jax.Array:
    count, batch = -(-length // hop), x.shape[:-1]
    blocks = padded(x, -1, lead, (frames + count - 1) * hop).reshape(
        *batch, frames + count - 1, hop
    )
    if count <= _MAX_SLICES:
        parts = [lax.slice_in_dim(blocks, i, i + frames, axis=-2) for i in range(count)]
        return lax.slice_in_dim(jnp.concatenate(parts, -1), 0, length, axis=-1)
    # Reshaping to rows that are one block longer shifts each copy of the blocks by one block more
    # than the copy before.
    total = frames + count - 1
    copies = jnp.broadcast_to(blocks[..., None, :, :], (*batch, count, total, hop))
    longer = padded(copies.reshape(*batch, count * total, hop), -2, 0, count * (total + 1))
    shifted = longer.reshape(*batch, count, total + 1, hop)[..., :frames, :]
    return shifted.swapaxes(-3, -2).reshape(*batch, frames, count * hop)[..., :length]


def overlap_add(x: jax.Array, samples: int, hop: int, lead: int) -> jax.Array:
    """Adds overlapping frames into signals, which is the transpose of `cut`.

    Unlike a scatter, this sum gives the same bits on every run.
    """
    *batch, frames, length = x.shape
    count = -(-length // hop)
    total = frames + count - 1
    parts = padded(x, -1, 0, count * hop).reshape(*batch, frames, count, hop)
    if count <= _MAX_SLICES:
        blocks = functools.reduce(
            operator.add, (padded(parts[..., i, :], -2, i, total) for i in range(count))
        )
    else:
        longer = padded(parts.swapaxes(-3, -2), -2, 0, total + 1).reshape(
            *batch, count * (total + 1), hop
        )
        blocks = longer[..., : count * total, :].reshape(*batch, count, total, hop).sum(-3)
    return padded(blocks.reshape(*batch, total * hop), -1, -lead, samples)
