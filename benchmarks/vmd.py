"""Time VMD against vmdpy and modewise on one thread, at equal sweeps: `python benchmarks/vmd.py`."""

import os
import time
import timeit
from collections.abc import Callable

import modewise
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from vmdpy import VMD

from wq_models.decomposition import vmd, vmd_windows

MODES, ALPHA = 5, 2100
LENGTHS = (64, 128, 256, 1024, 4096)
SIGNALS = 5
TARGETS = {"vmdpy": 200, "modewise": 10}
NEVER = 1e-300  # a tolerance that leaves the count of sweeps to the cap


def seconds(call: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=3)) / number


def simulate(count: int, length: int) -> NDArray[np.float64]:
    """Standardised hourly series: a drift, a daily cycle and noise."""
    drift, noise = np.random.default_rng(length).normal(size=(2, count, length))
    signals = 0.3 * drift.cumsum(axis=1) + np.sin(2 * np.pi * np.arange(length) / 24) + noise
    return (signals - signals.mean(axis=1, keepdims=True)) / signals.std(axis=1, keepdims=True)


def measure(signal: NDArray[np.float64]) -> dict[str, float]:
    """Seconds per call, with each implementation held to the sweeps that vmdpy takes to converge."""
    reference, _, centres = VMD(signal, ALPHA, 0, MODES, 0, 1, 1e-7)
    sweeps = len(centres)
    rival = {"init": "uniform", "tau": 0.0, "tolerance": NEVER, "max_iterations": sweeps}
    repeats = max(LENGTHS) // len(signal)
    batch = np.tile(signal.astype(np.float32), (100, 1))
    return {
        "sweeps": sweeps,
        "difference": np.abs(vmd(signal, MODES, ALPHA) - reference[centres[-1].argsort()]).max(),
        "vmdpy": seconds(lambda: VMD(signal, ALPHA, 0, MODES, 0, 1, 1e-7), 1),
        "modewise": seconds(lambda: modewise.vmd(signal[None], 1.0, MODES, ALPHA, **rival), repeats),
        "vmd": seconds(lambda: vmd(signal, MODES, ALPHA, tol=NEVER, max_sweeps=sweeps), 10 * repeats),
        "vmd_windows": seconds(lambda: vmd_windows(batch, MODES, ALPHA, NEVER, sweeps), 1) / len(batch),
    }


def main() -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"
    print(f"{MODES} modes, alpha {ALPHA}, means over {SIGNALS} simulated signals, process CPU time\n")
    print("| Length | Sweeps | Largest difference from vmdpy | Function | µs a signal | × vmdpy | × modewise |")
    print("|---|---|---|---|---|---|---|")
    missed = []
    for length in LENGTHS:
        with threadpool_limits(1):
            runs = [measure(signal) for signal in simulate(SIGNALS, length)]
        mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
        for function in ("vmd", "vmd_windows"):
            gains = {rival: mean[rival] / mean[function] for rival in TARGETS}
            missed += [f"{function} at {length} against {rival}" for rival in TARGETS if gains[rival] < TARGETS[rival]]
            print(
                f"| {length} | {mean['sweeps']:.0f} | {max(run['difference'] for run in runs):.0e} | {function} "
                f"| {mean[function] * 1e6:.1f} | {gains['vmdpy']:.0f} | {gains['modewise']:.1f} |"
            )
    if missed:
        print(f"\nShort of the targets {TARGETS}: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
