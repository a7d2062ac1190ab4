"""The errors of a test bench, which simulated responses are given so that real captures are like them."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.circuits.model.features import Floats
from streamfesn.errors import InputError

_MAINS_HZ = (50.0, 60.0)  # each capture gets one of them, so that a model serves any country
_LARGEST_SHARE = 0.5  # an error of half the signal is a broken bench
_NOISIEST = 100.0  # times the least noise


class Bench(Struct, frozen=True):
    """Limits within which each capture's errors are drawn evenly. The defaults suit an ordinary oscilloscope.

    capture(t) = (1 + gain) · response(t) + swing · (offset + hum · sin(2π · mains · t + phase)) + noise(t)
    """

    gain: float = 0.02  # either way
    offset: float = 0.01  # either way, of the good boards' swing from lowest to highest
    hum: float = 0.005  # its amplitude, of that swing
    noise: float = 2.0  # the most, in times the least
    snr_db: float = 40.0  # the response's power over that of the least noise

    def __post_init__(self) -> None:
        for name in ("gain", "offset", "hum"):
            if not 0 <= (share := getattr(self, name)) <= _LARGEST_SHARE:
                raise InputError(f"{name} must be from 0% to {_LARGEST_SHARE:.0%}, not {100 * share:g}%")
        if not 1 <= self.noise <= _NOISIEST:
            raise InputError(f"noise must be from 1 to {_NOISIEST:g} times, not {self.noise:g}")

    def capture(
        self, clean: Floats, good: NDArray[np.bool_], rate_hz: float, rng: np.random.Generator
    ) -> Floats:
        """Capture each response once. `clean` is (boards, samples) or (boards, probes, samples).

        The boards marked `good` set the oscilloscope's range, so a dead board has their errors too.
        """

        def drawn(low: float, high: float) -> Floats:
            return rng.uniform(low, high, (*clean.shape[:-1], 1))

        usual = good if good.any() else ~good
        swing = np.median(np.ptp(clean, axis=-1, keepdims=True)[usual], axis=0)
        rms = clean.std(axis=-1, keepdims=True)  # a bias is no signal
        least_noise = np.maximum(rms, np.median(rms[usual], axis=0)) * 10 ** (-self.snr_db / 20)
        cycles = rng.choice(_MAINS_HZ, rms.shape) * np.arange(clean.shape[-1]) / rate_hz + drawn(0, 1)
        captures: Floats = clean * (1 + drawn(-self.gain, self.gain))
        captures += swing * (
            drawn(-self.offset, self.offset) + drawn(0, self.hum) * np.sin(2 * np.pi * cycles)
        )
        captures += least_noise * drawn(1, self.noise) * rng.standard_normal(clean.shape)
        return captures
