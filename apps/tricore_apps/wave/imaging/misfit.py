"""A shot's misfit in a band of frequencies, with the wavelet as it is given or as it fits the shot best."""

from math import ceil, inf
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from tricore_apps.wave.imaging.derivatives import Array
from tricore_apps.wave.survey.data import Gather
from tricore_apps.wave.survey.plan import Survey

#: A band's filter has no phase shift. It halves the amplitude at its corner, and falls as this power beyond.
_STEEPNESS = 8
#: The filter that estimates a wavelet reaches this many periods ahead and back, or a quarter of the record.
_PERIODS = 1.5
#: It fades where the modelled traces have less than about this share of their highest power.
_DAMPING = 1e-7


class ShotMisfit(NamedTuple):
    in_band: float
    whole: float
    weights: Array  # The derivative of `in_band` by the modelled traces.
    wavelet: Array  # The one that was used, sampled like the traces.


class _Match(NamedTuple):
    taps: Array
    residual: Array
    misfit: float  # With the damping's term, since the taps minimise the sum of the two.


def shot_misfit(survey: Survey, modelled: Array, gather: Gather, corner: float, estimates_wavelet: bool) -> ShotMisfit:
    """Compare a shot's traces with the data, up to the `corner` frequency, which may be infinite.

    An estimated wavelet is a short filter on the modelled traces. It minimises the misfit, so its own dependence on
    them adds nothing to the derivative. The record's end, from where the filter would reach beyond it, is left out.
    """
    timing, samples = survey.timing, survey.timing.samples
    wavelet, observed = survey.wavelet.sampled(timing.interval, samples), gather.traces[:, gather.first :]
    if not estimates_wavelet:
        residual = modelled[:, gather.first :] - observed
        filtered = _low_pass(residual, corner, timing.interval, passes=2)
        weights = np.pad(filtered, [(0, 0), (gather.first, 0)])
        return ShotMisfit(
            np.multiply(residual, filtered, dtype=float).sum() / 2, half_squared(residual), weights, wavelet
        )

    reach = max(1, min(ceil(_PERIODS / (survey.wavelet.peak * timing.interval)), observed.shape[1] // 4))
    ours, theirs = modelled[:, gather.first :].astype(float), observed.astype(float)
    whole = in_band = _matched(ours, theirs, reach)
    if corner < inf:  # The band's filter comes first here, so that the estimate is the best one within the band.
        in_band = _matched(_low_pass(ours, corner, timing.interval), _low_pass(theirs, corner, timing.interval), reach)
    weights = _low_pass(_convolved(in_band.residual, in_band.taps[np.newaxis])[:, reach:], corner, timing.interval)
    wavelet = np.correlate(np.pad(wavelet, reach), whole.taps)
    return ShotMisfit(in_band.misfit, whole.misfit, np.pad(weights, [(0, 0), (gather.first, 0)]), wavelet)


def half_squared(values: Array) -> float:
    return float(np.einsum("...i,...i", values, values, dtype=np.float64).sum() / 2)


def _low_pass(traces: Array, corner: float, interval: float, passes: int = 1) -> Array:
    """Filter the traces. This is a symmetric matrix, and so its own transpose."""
    if corner == inf:
        return traces
    samples = traces.shape[1]
    length = next_fast_len(samples + min(samples, ceil(5 / (corner * interval))), real=True)
    band = (1 / (1 + (rfftfreq(length, interval) / corner) ** _STEEPNESS) ** passes).astype(traces.dtype)
    return np.asarray(irfft(rfft(traces, length) * band, length)[:, :samples])


def _matched(modelled: Array, observed: Array, reach: int) -> _Match:
    """Find the taps w for which Σ w[k] modelled[t + k − reach] is nearest to observed[t]."""
    padded, count, taps = np.pad(modelled, [(0, 0), (reach, 0)]), modelled.shape[1] - reach, 2 * reach + 1
    # An entry of the normal equations differs from the one before it on its diagonal by two samples' products.
    gained, lost = padded[:, count:], padded[:, : taps - 1]
    change, normal = gained.T @ gained - lost.T @ lost, np.empty((taps, taps))
    normal[0] = normal[:, 0] = _correlated(padded, padded[:, :count]).sum(axis=0)
    for k in range(1, taps):
        normal[k, 1:] = normal[k - 1, :-1] + change[k - 1]
    damping = _DAMPING * np.trace(normal) + np.finfo(float).tiny
    found = np.linalg.solve(normal + damping * np.eye(taps), _correlated(padded, observed[:, :count]).sum(axis=0))
    residual = _correlated(padded, found[np.newaxis]) - observed[:, :count]
    return _Match(found, residual, half_squared(residual) + damping * half_squared(found))


def _convolved(one: Array, other: Array) -> Array:
    count = one.shape[1] + other.shape[1] - 1
    length = next_fast_len(count, real=True)
    return np.asarray(irfft(rfft(one, length) * rfft(other, length), length)[:, :count])


def _correlated(longer: Array, shorter: Array) -> Array:
    """Return each pair of rows' products, at every shift that keeps the shorter within the longer."""
    return _convolved(longer, shorter[:, ::-1])[:, shorter.shape[1] - 1 : longer.shape[1]]
