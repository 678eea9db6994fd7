"""3x3 convolutions with a third of the multiplications: Winograd's F(4x4, 3x3) as matrix products.

Each 6x6 tile of the input gives a 4x4 tile of the output. Pixels lie in a table in whatever order
the last layer left them, and a constant index says where, so a chain of such layers never has to
put a picture back together.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.control import in_chunks
from detc.compiler.ops.select import pixel_rows

TILE = 4
_SPAN = TILE + 2
# Where the polynomials are evaluated. Points this close to 1 keep the matrices' entries small.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
# So many tiles keep a chunk's three products in the cache.
_CHUNK = 200


@dataclass(frozen=True)
class Table:
    rows: Value
    """[R,C]. The last row is zeros, and stands for the padding."""
    index: NDArray[np.int64]
    """[B,H,W]: each pixel's row."""


def tiles(shape: tuple[int, ...]) -> int:
    batch, _, height, width = shape
    return batch * math.ceil(height / TILE) * math.ceil(width / TILE)


def to_table(op: Ops, planes: Value) -> Table:
    batch, _, height, width = planes.shape
    rows = pixel_rows(planes)
    return Table(_with_zeros(op, rows), np.arange(rows.shape[0]).reshape(batch, height, width))


def to_planes(op: Ops, table: Table) -> Value:
    return op.Gather(table.rows, table.index).transpose(0, 3, 1, 2)


def pointwise(op: Ops, table: Table, weight: NDArray[Any], bias: Value) -> Value:
    """A 1x1 convolution with a [K,C,1,1] weight -> [B,K,H,W]."""
    rows = op.Gemm(table.rows, weight[:, :, 0, 0], bias, transB=1)
    return to_planes(op, Table(rows, table.index))


def convolve(op: Ops, table: Table, weight: NDArray[Any], bias: Value, *, relu: bool) -> Table:
    """With a [K,C,3,3] weight, a stride of 1 and a padding of 1."""
    output, kernel, input_ = _transforms()
    kernels = np.tensordot(kernel, weight.reshape(*weight.shape[:2], 9), (1, 2)).transpose(0, 2, 1)
    windows = _windows(table)
    count = len(windows)
    chunks = math.ceil(count / _CHUNK)
    size = math.ceil(count / chunks)

    def products(rows: Value) -> Value:
        gathered = op.Gather(table.rows, rows.reshape(_SPAN**2, size))
        spectra = (input_ @ gathered.reshape(_SPAN**2, -1)).reshape(_SPAN**2, size, -1)
        spectra = (spectra @ op.constant(kernels, FLOAT)).reshape(_SPAN**2, -1)
        # Shaped here, since a Reshape as the Loop's last node would copy.
        pixels = (output @ spectra).reshape(1, TILE**2 * size, -1) + bias
        return _with_zeros(op, op.Relu(pixels) if relu else pixels)

    by_chunk = np.resize(windows, (chunks, size, _SPAN**2)).transpose(0, 2, 1)
    rows = in_chunks(op, 1, [op.constant(by_chunk)], products).reshape(-1, len(weight))
    return Table(rows, _places(table.index.shape, size))


def _with_zeros(op: Ops, rows: Value) -> Value:
    *leading, _, channels = rows.shape
    return op.Concat(rows, np.zeros((*leading, 1, channels)), axis=len(leading))


def _windows(table: Table) -> NDArray[np.int64]:
    """[tiles,36]: the rows that each tile reads."""
    _, height, width = table.index.shape
    margins = [(0, 0), (1, 1 + -height % TILE), (1, 1 + -width % TILE)]
    padded = np.pad(table.index, margins, constant_values=table.rows.shape[0] - 1)
    windows = sliding_window_view(padded, (_SPAN, _SPAN), axis=(1, 2))[:, ::TILE, ::TILE]
    return windows.reshape(-1, _SPAN**2)


def _places(shape: tuple[int, ...], size: int) -> NDArray[np.int64]:
    """Where `convolve` leaves each pixel: by chunk, then by its place in its tile, then by tile."""
    picture, y, x = np.indices(shape)
    down, across = math.ceil(shape[1] / TILE), math.ceil(shape[2] / TILE)
    chunk, tile = np.divmod((picture * down + y // TILE) * across + x // TILE, size)
    places: NDArray[np.int64] = chunk * (TILE**2 * size + 1) + (y % TILE * TILE + x % TILE) * size
    return np.asarray(places + tile)


def _transforms() -> list[NDArray[Any]]:
    """Toom-Cook's three matrices, each applied along both axes: [16,36], [36,9] and [36,36]."""

    def evaluation(terms: int) -> NDArray[Any]:
        at_infinity = np.eye(terms)[-1:]
        return np.concatenate([np.vander(_POINTS, terms, increasing=True), at_infinity])

    matrices = (evaluation(TILE).T, evaluation(3), np.linalg.inv(evaluation(_SPAN)).T)
    return [np.kron(matrix, matrix) for matrix in matrices]
