"""Run the benchmarks: `python -m benchmarks [SUITE ...]`. They need Linux."""

import argparse
from importlib import import_module
from importlib.metadata import version

from threadpoolctl import threadpool_info

from benchmarks.harness import RESULTS

SUITES = {
    "kmeans": ("kmeans", "against_peers"),
    "shapes": ("kmeans", "other_shapes"),
    "scaling": ("kmeans", "scaling"),
    "scalers": ("transforms", "scalers"),
    "pca": ("transforms", "pca"),
    "elbow": ("choosing", "elbow"),
    "silhouette": ("choosing", "silhouette"),
    "choose-k": ("choosing", "accuracy"),
    "neighbours": ("neighbours", "searches"),
    "hierarchies": ("neighbours", "hierarchies"),
    "divisive": ("divisive", "divisive"),
    "density": ("neighbours", "density"),
    "mixtures": ("mixtures", "mixtures"),
    "projections": ("projections", "projections"),
    "selectors": ("projections", "selectors"),
    "maps": ("maps", "against_peers"),
    "all-glosses": ("maps", "all_glosses"),
    "survey": ("survey", "survey"),
    "command": ("command", "commands"),
    "segment": ("tables", "segments"),
    "streams": ("large", "streams"),
    "capped": ("large", "capped"),
    "dask": ("large", "cluster"),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--seeds", type=int, default=3, help="runs behind each median (default 3)")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")

    RESULTS.mkdir(exist_ok=True)
    packages = ("klados", "numpy", "torch", "scikit-learn", "faiss-cpu", "superkmeans")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    for pool in threadpool_info():
        print(
            f"{pool['internal_api']} {pool.get('architecture', '')}: {pool['num_threads']} threads"
        )
    for suite in arguments.suites or SUITES:
        module, function = SUITES[suite]
        getattr(import_module(f"benchmarks.{module}"), function)(arguments.seeds)


if __name__ == "__main__":
    main()
