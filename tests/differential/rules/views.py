"""Operators that only move elements."""

import itertools
import math

import numpy as np
from builder import I64, Builder, Tensor, fixed, require

from rules.pointwise import broadcast_shape

FAR = 2**63 - 1


def size_of(g: Builder, x: Tensor, axis: int) -> Tensor:
    """A list of one size, as exporters compute it."""
    require(x.rank > 0)
    axis %= x.rank
    return g.op("Shape", x, start=axis, end=axis + 1) if g.chance() else g.op("Gather", g.op("Shape", x), [axis])


def factors(g: Builder, n: int, count: int) -> list[int]:
    parts = []
    for _ in range(count - 1):
        parts.append(g.pick(*(k for k in range(1, 70) if n % k == 0)))
        n //= parts[-1]
    return g.random.sample([*parts, n], count)


def transpose(g: Builder, x: Tensor) -> Tensor:
    require(x.rank > 1)
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


def reshape(g: Builder, x: Tensor) -> Tensor:
    """Regroups the whole tensor, by factors that divide its size in every run."""
    common = math.gcd(*(value.size for value in x.values))
    target = factors(g, common, g.between(1, 4))
    if common != x.elements or g.chance():
        target[g.between(0, len(target) - 1)] = -1
    return g.op("Reshape", x, g.parameter(target))


def regroup(g: Builder, x: Tensor) -> Tensor:
    """Merges, splits or swaps sizes that the graph reads from the tensor."""
    axis = g.between(0, x.rank - 1)
    parts: list[Tensor | list[int]] = [size_of(g, x, d) if d > axis or g.chance() else [0] for d in range(x.rank)]
    style = g.pick("merge", "split", "swap")
    if style == "split":
        factor = factors(g, math.gcd(*x.shape[axis]), 2)[0]
        require(factor > 0)
        rest = g.op("Div", size_of(g, x, axis), [factor]) if g.chance() else [-1]
        parts[axis : axis + 1] = g.random.sample([rest, [factor]], 2)
    else:
        require(axis + 1 < x.rank)
        a, b = size_of(g, x, axis), size_of(g, x, axis + 1)
        parts[axis : axis + 2] = [b, a] if style == "swap" else [g.op("Mul", a, b) if g.chance() else [-1]]
    target = g.op("Concat", *parts, axis=0)
    if [0] not in parts and g.chance(0.3):
        # ONNX forbids both at once, though ONNX Runtime gives an answer.
        require(not any(0 in sizes and -1 in sizes for sizes in target.values))
        return g.op("Reshape", x, target, allowzero=1)
    # isorun refuses to let an empty input's own size of 0 copy another size, as docs/models/onnx.md says.
    for sizes, value in zip(target.values, x.values, strict=True):
        require(all(new or not old or part == [0] for new, old, part in zip(sizes, value.shape, parts, strict=False)))
    return g.op("Reshape", x, target)


def change_rank(g: Builder, x: Tensor) -> Tensor:
    ones = [d for d, size in enumerate(x.shape) if set(size) == {1}]
    if ones and g.chance():
        return g.op("Squeeze", x, g.random.sample(ones, g.between(1, len(ones))))
    if g.chance():
        return g.op("Flatten", x, axis=g.between(0, x.rank))
    return g.op("Unsqueeze", x, [g.between(-x.rank - 1, x.rank)])


def slices(g: Builder, x: Tensor) -> Tensor:
    axes = g.random.sample(range(x.rank), g.between(1, min(x.rank, 2)))
    starts, ends, steps = [], [], []
    for axis in axes:
        n, step = max(x.shape[axis]), g.pick(1, 1, 1, 2, 3, -1, -2)
        low, high = g.pick(0, 1, g.between(0, n // 2), -n - 2, -3), g.pick(FAR, FAR, n, -1, g.between(n // 2, n + 1))
        start, end = (low, high) if step > 0 else (high, g.pick(-FAR, low))
        starts.append(start), ends.append(end), steps.append(step)
    y = g.op("Slice", x, g.parameter(starts), g.parameter(ends), axes, g.parameter(steps))
    require(g.has_zeros or y.elements)
    return y


def computed_slice(g: Builder, x: Tensor) -> Tensor:
    axis = g.axis(x)
    cut = g.op(g.pick("Div", "Sub", "Mod", "Min"), size_of(g, x, g.pick(axis, axis, g.axis(x))), [g.pick(2, 3)])
    return g.op("Slice", x, *g.pick(([0], cut), (cut, [FAR])), [axis])


def split(g: Builder, x: Tensor) -> list[Tensor]:
    axis, count = g.axis(x), g.pick(2, 2, 3)
    if g.chance():
        require(all(n > -(-n // count) * (count - 1) for n in x.shape[axis]))
        return g.multiple("Split", [x], [x.dtype] * count, axis=axis, num_outputs=count)
    n = fixed(x.shape[axis])
    cuts = [0, *sorted(g.between(0, n) for _ in range(count - 1)), n]
    return g.multiple("Split", [x, [b - a for a, b in itertools.pairwise(cuts)]], [x.dtype] * count, axis=axis)


def pad(g: Builder, x: Tensor) -> Tensor:
    require(x.rank > 0)
    mode = g.pick("constant", "constant", "constant", "edge", "reflect", "wrap")
    amounts = (0, 0, 0, 1, 2, 3, -1) if mode == "constant" else (0, 0, 1, 2)
    pads = [g.pick(*amounts) for _ in range(2 * x.rank)]
    for size, before, after in zip(x.shape, pads, pads[x.rank :], strict=False):
        require(min(size) + min(before, 0) + min(after, 0) >= 0)
        require(mode == "constant" or min(size) > (max(before, after) if mode == "reflect" else 0))
        # ONNX Runtime leaves zeros where a pad wraps round more than once.
        require(mode != "wrap" or min(size) >= max(before, after))
    fill = g.pick(None, 0, 1, g.fresh([], x.dtype)) if mode == "constant" else None
    return g.op("Pad", x, g.parameter(pads), fill, mode=mode)


def concat(g: Builder, x: Tensor) -> Tensor:
    axis = g.between(0, x.rank - 1)
    before, after = x.shape[:axis], x.shape[axis + 1 :]

    def part() -> Tensor:
        if g.chance(0.4):
            return g.fresh([*before, g.size(1, 2, 3, 8), *after], x.dtype)
        alike = [y for y in g.pool if y.dtype == x.dtype and y.rank == x.rank]
        return g.pick(x, *(y for y in alike if y.shape[:axis] == before and y.shape[axis + 1 :] == after))

    parts = [x, *(part() for _ in range(g.pick(0, 1, 1, 1, 2, 3, 9)))]
    return g.op("Concat", *g.random.sample(parts, len(parts)), axis=g.pick(axis, axis - x.rank))


def rotate(g: Builder, x: Tensor) -> Tensor:
    """Swaps two parts of an axis, as a rotary embedding does."""
    axis = g.axis(x)
    cut = [g.between(0, max(x.shape[axis]))]
    first, second = g.op("Slice", x, [0], cut, [axis]), g.op("Slice", x, cut, [FAR], [axis])
    return g.op("Concat", g.op("Neg", second) if g.chance() else second, first, axis=axis)


def repeat(g: Builder, x: Tensor) -> Tensor:
    require(x.elements < 5000)
    if g.chance():
        return g.op("Tile", x, g.parameter([g.pick(1, 1, 1, 2, 3, 1 - g.has_zeros) for _ in x.shape]))
    return g.op("Expand", x, g.op("Shape", g.fresh(broadcast_shape(g, x), x.dtype)))


def shuffle_blocks(g: Builder, x: Tensor) -> Tensor:
    require(x.rank == 4)
    if g.chance():
        return g.op("SpaceToDepth", x, blocksize=g.pick(2, 2, 3))
    return g.op("DepthToSpace", x, blocksize=g.pick(2, 2, 3), mode=g.pick("DCR", "CRD"))


def triangle(g: Builder, x: Tensor) -> Tensor:
    require(x.rank > 1)
    return g.op("Trilu", x, g.make([], lambda *_: np.array(g.between(-3, 3), I64)), upper=g.pick(0, 1))


def positions(g: Builder, x: Tensor) -> Tensor:
    """Mixes in arithmetic on positions and sizes, which the compiler does as index expressions."""
    size = g.op("Squeeze", size_of(g, x, -1))
    # Positions have 32 bits on GPUs, and these values must not.
    start, step = g.pick(0, 0, 0, -3, 2**31 - 2, -(2**40)), g.pick(1, 1, 1, 2, -1, 2**20, 2**30)
    places = g.op("Range", np.int64(start), g.op("Add", g.op("Mul", size, step), start), np.int64(step))
    for _ in range(g.between(1, 4)):
        operator = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        number = g.pick(2, 3, 4, 6, -1, -2, -5, 2**19, 2**31 - 1)
        scaled = g.op("Mul", g.op("Mod", size, 7), g.pick(2, 2**30))
        places = g.op(operator, places, number if operator in ("Div", "Mod") else g.pick(number, size, scaled, places))
    if g.chance(0.3):
        return g.op("Gather", x, g.op("Mod", places, g.op("Max", size, 1)), axis=-1)
    if g.chance(0.3):
        return g.op("Where", g.op(g.pick("Less", "Equal", "GreaterOrEqual"), places, g.pick(0, 2, size)), x, 1)
    return places if g.chance(0.2) else g.op("Add", x, g.cast(places, x.dtype))


RULES = [transpose, transpose, reshape, regroup, change_rank, slices, slices, computed_slice, split, pad, pad, concat]
RULES += [rotate, repeat, shuffle_blocks, triangle, positions]
