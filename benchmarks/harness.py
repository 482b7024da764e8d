"""Timing contestants side by side."""

import multiprocessing
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Result:
    seconds: float
    #: The peak of resident memory during the call and its warm-up, beyond what was held before.
    megabytes: float
    quality: float


def inertia(X, centres, labels):
    """The one measure of every contestant's k-means result, in float64."""
    centres, labels = np.asarray(centres, np.float64), np.asarray(labels)
    parts = (slice(start, start + 4096) for start in range(0, len(X), 4096))
    return sum(float(np.square(X[part] - centres[labels[part]]).sum()) for part in parts)


def _status(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def _measure(job, seed, judge, repeats, warm_up, pipe):
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, times = _status("VmRSS"), []
    if warm_up is not None:
        warm_up(job)
    while len(times) < (repeats or 25) and (repeats or sum(times) < 0.3):
        outcome, began = None, time.perf_counter()
        outcome = job(seed)
        times.append(time.perf_counter() - began)
    peak = _status("VmHWM") - before
    pipe.send((float(np.median(times)), peak, judge(outcome) if judge else np.nan))


def race(title, jobs, seeds, judge=None, *, repeats=1, warm_up=None):
    """Run each `job(seed)` in turn for each seed, print the medians, and return them by name.

    Every run has a process of its own, so that no library's idle threads or freed memory affect
    another's. `warm_up(job)` runs there first, off the clock. With `repeats=None`, a quick job is
    repeated for 0.3 seconds.
    """
    fork, runs = multiprocessing.get_context("fork"), {name: [] for name in jobs}
    for seed in range(seeds):
        for name, job in jobs.items():
            ours, theirs = fork.Pipe()
            child = fork.Process(target=_measure, args=(job, seed, judge, repeats, warm_up, theirs))
            child.start()
            theirs.close()
            runs[name].append(ours.recv())
            child.terminate()  # It would wait minutes for any joblib workers that a peer started.
            child.join()
    results = {
        name: Result(*(np.median(each, axis=0) for each in zip(*found, strict=True)))
        for name, found in runs.items()
    }
    print(f"\n{title}")
    for name, result in results.items():
        quality = f"{np.sum(result.quality):16,.7g}" if judge else ""
        print(f"  {name:32}{result.seconds:10.4g} s{result.megabytes:8.0f} MB{quality}", flush=True)
    return results


def target(claim, figure, met):
    print(f"  {'met   ' if met else 'MISSED'} {claim}: {figure}", flush=True)


def speed_target(results, ours, peer, times):
    ratio = results[peer].seconds / results[ours].seconds
    target(f"{ours} at least {times}x as fast as {peer}", f"{ratio:.2f}x", ratio >= times)


def quality_target(results, ours, peer, slack=0.0):
    excess = results[ours].quality / results[peer].quality - 1
    target(f"{ours} no worse than {peer}", f"{excess:+.3%}", excess <= slack)
