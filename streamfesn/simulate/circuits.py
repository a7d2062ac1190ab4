"""Simulated pulse responses of the biquad high-pass filter, from its transfer function and without ngspice.

The op-amps are ideal. `spice` simulates any netlist, op-amps included.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

GOOD = "NF"
RATE_HZ = 500e3
NODES = ("out", "band_pass")  # the filter's output, and that of its first integrator
_START = 1.5e-6  # of the first sample, in seconds after the pulse begins to rise
_VOLTS, _RISE, _FALL = 5.0, 0.25e-6, 10.25e-6  # the pulse, as two steps at the middles of its edges
_TOLERANCE = {"R": 0.05, "C": 0.10}
_NOMINAL = {
    **{"R1": 6.2e3, "R2": 6.2e3, "R3": 6.2e3, "R4": 1.6e3, "R5": 5.1e3, "R6": 5.1e3},
    **{"R7": 10e3, "R8": 10e3, "R9": 10e3, "R10": 10e3, "C1": 5e-9, "C2": 5e-9},
}


def _up_and_down(**values: tuple[float, float]) -> dict[str, dict[str, float]]:
    return {
        f"{part}_{way}": {part: value}
        for part, pair in values.items()
        for way, value in zip(("up", "down"), pair, strict=True)
    }


FAULTS = _up_and_down(
    C1=(10e-9, 2.5e-9), C2=(15e-9, 1.5e-9), R1=(15e3, 3e3), R2=(18e3, 2e3), R3=(12e3, 2.7e3), R4=(2.5e3, 500)
)
OTHER_FAULTS = _up_and_down(R7=(20e3, 5e3), R8=(20e3, 5e3), R9=(20e3, 5e3), R10=(20e3, 5e3))
CLASSES = (GOOD, *FAULTS)


def simulated_responses(
    count: int,
    seed: int = 0,
    *,
    classes: Sequence[str] = CLASSES,
    length: int = 256,
    rate_hz: float = RATE_HZ,
    snr_db: float = 40.0,
    node: str = NODES[0],
) -> tuple[NDArray[np.float64], list[str], float]:
    """Return (samples[count, length], labels, rate_hz), with `classes` in equal shares and random order.

    A class is `GOOD`, or a key of `FAULTS` or of `OTHER_FAULTS`. Repeat a name to make it more common.
    One seed gives the same boards at each of the `NODES`.
    """
    rng = np.random.default_rng(seed)
    labels = [classes[i % len(classes)] for i in rng.permutation(count)]
    faults = {GOOD: {}, **FAULTS, **OTHER_FAULTS}
    parts = {}
    for part, nominal in _NOMINAL.items():
        drawn = nominal * (1 + _TOLERANCE[part[0]] * rng.uniform(-1, 1, count))
        values = [faults[label].get(part, value) for label, value in zip(labels, drawn, strict=True)]
        parts[part] = np.array(values).reshape(count, 1)
    if NODES.index(node):  # as if the summing stage passed on only that, with its sign
        parts |= {"R8": parts["R8"] * np.inf, "R9": parts["R9"] * np.inf, "R10": -parts["R7"]}
    times = _START + np.arange(length) / rate_hz
    clean = _VOLTS * (_step_response(parts, times - _RISE) - _step_response(parts, times - _FALL))
    return with_noise(clean, snr_db, rng), labels, rate_hz


def with_noise(clean: NDArray[np.float64], snr_db: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Add white noise to each row, `snr_db` below the row's own power."""
    rms = np.sqrt(np.mean(clean**2, axis=-1, keepdims=True))
    noisy: NDArray[np.float64] = clean + rms * 10 ** (-snr_db / 20) * rng.standard_normal(clean.shape)
    return noisy


def _step_response(p: Mapping[str, NDArray[np.float64]], times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of H(s) = direct + (b1 s + b0) / (s² + a1 s + a0), by partial fractions."""
    loop = p["R6"] / (p["R5"] * p["R4"] * p["C2"])
    a1, a0 = 1 / (p["R1"] * p["C1"]), loop / (p["R2"] * p["C1"])
    drive = p["R10"] / (p["R3"] * p["C1"])
    b1, b0 = drive / p["R7"], drive * loop / p["R9"]
    root = np.sqrt(a1**2 - 4 * a0 + 0j)
    response = b0 / a0 - p["R10"] / p["R8"]
    for sign in (1, -1):
        pole = (sign * root - a1) / 2
        response = response + ((b1 * pole + b0) / (pole * sign * root) * np.exp(pole * times)).real
    return np.where(times > 0, response, 0.0)
