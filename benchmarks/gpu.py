"""Prove klados on a GPU: `python -m benchmarks.gpu`. It needs no network.

It runs the GPU tests, which may not skip, then the benchmark, and writes a report. `--tiny` runs
the benchmark alone at a toy size, on the CPU.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import klados
from benchmarks.harness import RESULTS

ROOT = Path(__file__).parent.parent
# The likeliest to matter come first, since what is left at the deadline is skipped.
CASES = [
    (n, d, k, dtype)
    for k in (1024, 64, 16_384)
    for dtype in (torch.float16, torch.float32)
    for n, d in ((1_000_000, 768), (10_000_000, 128))
]
TINY_CASES = [(3000, 32, 8, torch.float16), (3000, 16, 8, torch.float32)]
#: Lloyd iterations for every peer: the default of faiss and of fastkmeans.
ITERATIONS = 25


def embeddings(n, d, dtype, device):
    """Unit rows in overlapping clusters of uneven size, with a slowly decaying spectrum."""
    generator = torch.Generator(device).manual_seed(0)
    normal = partial(torch.randn, generator=generator, device=device)
    spectrum = torch.arange(1, d + 1, device=device) ** -0.4
    topics = normal(min(4096, n // 50), d) * spectrum
    X = torch.empty(n, d, dtype=dtype, device=device)
    for part in X.split(1 << 18):
        chosen = torch.rand(len(part), generator=generator, device=device) ** 2 * len(topics)
        rows = 0.7 * topics[chosen.long()] + normal(len(part), d) * spectrum**0.5 * 0.5
        part.copy_(torch.nn.functional.normalize(rows))
    return X


def inertia(X, centres):
    """The one measure of every contestant's centres: nearest by float32, summed in float64."""
    centres, total = torch.as_tensor(centres, device=X.device).float(), 0.0
    for part in X.split(max(1, (1 << 28) // max(len(centres), X.shape[1]))):
        labels = torch.addmm(centres.square().sum(1), part.float(), centres.T, alpha=-2).argmin(1)
        total += (part.double() - centres[labels]).square().sum()
    return float(total)


def plain_lloyd(X, k, iterations=ITERATIONS):
    """The baseline: Lloyd's loop from random rows, as a torch user would write it."""
    order = torch.randperm(len(X), generator=torch.Generator().manual_seed(0))
    centres = X[order[:k].to(X.device)]
    for _ in range(iterations):
        sums, counts = X.new_zeros(k, X.shape[1], dtype=torch.float32), 0
        for part in X.split(max(1, (1 << 28) // k)):
            labels = torch.addmm(centres.square().sum(1), part, centres.T, alpha=-2).argmin(1)
            sums.index_add_(0, labels, part.float())
            counts = counts + labels.bincount(minlength=k)[:, None]
        centres = torch.where(counts > 0, sums / counts, centres).to(X.dtype)
    return centres


def flash_kmeans(X, k, iterations=ITERATIONS):
    return import_module("flash_kmeans").batch_kmeans_Euclid(X[None], k, iterations)[1][0]


def flashlib(X, k, iterations=ITERATIONS):
    return import_module("flashlib").flash_kmeans(X, k, max_iters=iterations)[1]


def fastkmeans(X, k, iterations=ITERATIONS):
    """It takes only host arrays, so its time includes the copies."""
    model = import_module("fastkmeans").FastKMeans(X.shape[1], k, iterations)
    model.train(X.cpu().numpy())
    return model.centroids


def cuml(X, k, iterations=ITERATIONS):
    model = import_module("cuml").KMeans(n_clusters=k, max_iter=iterations, output_type="cupy")
    return model.fit(import_module("cupy").from_dlpack(X.float())).cluster_centers_


def ours(X, k, **options):
    return klados.KMeans(k, random_state=0, **options).fit(X).cluster_centers_


class Report:
    def __init__(self, path, device, seconds):
        self._file, self._device = path.open("w"), device
        self.deadline = time.monotonic() + seconds

    def say(self, *lines):
        for stream in (self._file, sys.stdout):
            print(*lines, sep="\n", file=stream, flush=True)

    def close(self):
        self._file.close()

    def timed(self, job, repeats=1):
        """The median seconds of `job`, and its result."""
        wait, times = torch.cuda.synchronize if self._device == "cuda" else lambda: None, []
        for _ in range(repeats):
            wait()
            began, result = time.perf_counter(), job()
            wait()
            times.append(time.perf_counter() - began)
        return float(np.median(times)), result


def race(report, X, k, peers, views):
    report.say(f"\n### k-means, {len(X):,} x {X.shape[1]}, {X.dtype}, k={k:,}\n")
    report.say("| contestant | seconds | inertia |", "| --- | --- | --- |")
    jobs = {
        f"klados {library} {options or ''}": partial(ours, view, k, **options)
        for library, view in views.items()
        for options in ({"effort": "fast"}, {"max_iter": 4}, {})
    }
    jobs |= {peer.__name__: partial(peer, X, k) for peer in peers}
    results = {}
    for name, job in jobs.items():
        if time.monotonic() > report.deadline:
            report.say(f"| {name} | skipped: out of time | |")
            continue
        try:
            job() if name.startswith("klados") else job(iterations=1)  # Compiles the kernels.
            seconds, centres = report.timed(job)
        except Exception as error:
            if name.startswith("klados"):
                raise
            report.say(f"| {name} | failed: {type(error).__name__} | |")
            continue
        results[name] = seconds, inertia(X, centres)
        report.say(f"| {name} | {seconds:.4f} | {results[name][1]:,.1f} |")
    if rivals := [result for name, result in results.items() if not name.startswith("klados")]:
        limit, bar = min(rivals)
        reached = [s for name, (s, found) in results.items() if "klados" in name and found <= bar]
        verdict = f"{limit / min(reached):.2f}x sooner" if reached else "never"
        report.say(f"\nklados reaches the fastest peer's inertia: {verdict} (target: 2x).")


def passes(report, X, k):
    """Single passes, beside the limits that this device's own copy and product set."""
    n, d = X.shape
    part = X[: n // 4].float()
    copy = report.timed(X.clone, 5)[0]
    gram = 4 * report.timed(lambda: part.T @ part, 3)[0]
    model = klados.KMeans(k, effort="fast", random_state=0).fit(X)
    centres = model.cluster_centers_.to(X.dtype)
    jobs = {
        f"KMeans({k}).predict": (
            partial(model.predict, X),
            4 * report.timed(lambda: X[: n // 4] @ centres.T, 5)[0],
        ),
        "StandardScaler.fit": (partial(klados.StandardScaler().fit, X), copy / 2),
        "StandardScaler.fit_transform": (
            partial(klados.StandardScaler().fit_transform, X),
            1.5 * copy,
        ),
        "MinMaxScaler.fit_transform": (partial(klados.MinMaxScaler().fit_transform, X), 1.5 * copy),
        "PCA.fit": (partial(klados.PCA(min(50, d // 2)).fit, X), gram),
        "elbow, k = 1 to 20": (partial(klados.elbow, X, range(1, 21), random_state=0), None),
    }
    report.say(f"\n### Passes, {n:,} x {d}, {X.dtype}\n")
    report.say("| job | ms | share of the limit |", "| --- | --- | --- |")
    for name, (job, limit) in jobs.items():
        job()
        seconds = report.timed(job, 3 if limit else 1)[0]
        report.say(
            f"| {name} | {1000 * seconds:.2f} | {f'{limit / seconds:.0%}' if limit else ''} |"
        )


def run_tests(report, backends):
    """The tests that use a GPU. The others are CI's job."""
    workers = ["-n", str(min(12, os.cpu_count()))] if find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", "cuda or cupy", *workers]
    environment = os.environ | {"KLADOS_REQUIRE": backends}
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    report.say("\n## Tests\n", "```", (run.stdout + run.stderr)[-20_000:], "```")
    return run.returncode


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--require", default="torch-cuda,cupy", help="backends that must be there")
    parser.add_argument("--seconds", type=float, default=420, help="start nothing after this long")
    parser.add_argument("--report", type=Path, default=RESULTS / "gpu.md")
    options = parser.parse_args(arguments)
    if not options.tiny and not torch.cuda.is_available():
        parser.error(f"there is no GPU for torch:\n{klados.backends()!r}")
    device = "cpu" if options.tiny else "cuda"
    options.report.parent.mkdir(exist_ok=True)
    report = Report(options.report, device, options.seconds)
    machine = "the CPU" if options.tiny else torch.cuda.get_device_name()
    report.say(f"# klados {klados.__version__} on {machine}, torch {torch.__version__}")
    status = 0 if options.tiny else run_tests(report, options.require)

    optional = [] if options.tiny else [flash_kmeans, flashlib, fastkmeans, cuml]
    peers = [plain_lloyd, *(peer for peer in optional if find_spec(peer.__name__))]
    missing = ", ".join(peer.__name__ for peer in optional if peer not in peers)
    report.say("\n## Benchmark\n", f"Peers that are not installed: {missing or 'none'}.")
    cases = TINY_CASES if options.tiny else CASES
    for n, d, k, dtype in cases:
        if time.monotonic() > report.deadline:
            report.say(f"\nSkipped, out of time: {n:,} x {d}, {dtype}, k={k:,}.")
            continue
        X = embeddings(n, d, dtype, device)
        views = {"torch": X}
        if not options.tiny and "cupy" in options.require:
            views["cupy"] = import_module("cupy").from_dlpack(X)
        if k == cases[0][2]:
            passes(report, X, k)
        race(report, X, k, peers, views)
    report.close()
    return status


if __name__ == "__main__":
    sys.exit(main())
