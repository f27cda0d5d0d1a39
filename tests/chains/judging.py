"""Runs a chain on devices, and cuts a failing one down."""

from collections.abc import Sequence

import numpy as np
import onnx
from chain import Value, generate

import isorun

# A live session keeps its GPU open, which saves the next one a second.
last_sessions: dict[str, isorun.InferenceSession] = {}


def objection(chain: Value, device: str) -> str:
    """Empty if the device has every element exactly, but for the sign of a zero or a NaN."""
    model, feed = chain.model()
    try:
        last_sessions[device] = isorun.InferenceSession(model, device=device, threads=1, cache=False)
        (got,) = last_sessions[device].run(None, feed)
    except isorun.Error as error:
        return str(error)
    want = chain.data
    if got.dtype != want.dtype or got.shape != want.shape:
        return f"gives {got.dtype}{list(got.shape)}"
    wrong = (got != want) & ((got == got) | (want == want))
    if not wrong.any():
        return ""
    place = tuple(np.argwhere(wrong)[0].tolist())
    given = ", ".join(f"{name} = {x[place]!s}" for name, x in feed.items() if x.shape == want.shape)
    return f"{wrong.sum()} wrong, first at {list(place)}: {got[place]!s}, not {want[place]!s}; {given}".rstrip("; ")


def faults(seed: int, devices: Sequence[str]) -> dict[str, str]:
    """For each device that fails, what is wrong and the shortest chain that shows it."""
    found, whole = {}, generate(seed)
    for device in devices:
        chain, fault = whole, objection(whole, device)
        while fault and (cut := next(((x, why) for x in chain.shorter() if (why := objection(x, device))), None)):
            chain, fault = cut
        if fault:
            found[device] = f"{fault}\n{onnx.printer.to_text(chain.model()[0].graph)}"
    return found
