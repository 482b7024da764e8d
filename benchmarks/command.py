"""The command against the shortest scikit-learn script that does the same, start-up included."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.datasets import load
from benchmarks.harness import race

READ = {
    "npy": "import numpy as np; X = np.load('x.npy')",
    "csv": "import pandas as pd; from sklearn.preprocessing import scale; "
    "table = pd.read_csv('x.csv'); X = scale(table)",
}
WRITE = {"npy": "np.save('out.npy', out)", "csv": "table.join(pd.DataFrame(out)).to_csv('out.csv')"}
JOBS = {
    "cluster -k 32": "from sklearn.cluster import KMeans; out = KMeans(32).fit_predict(X)",
    "pca -n 10": "from sklearn.decomposition import PCA; out = PCA(10).fit_transform(X)",
}


def commands(seeds):
    with tempfile.TemporaryDirectory() as folder:

        def run(arguments, seed):
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )

        for rows in (200, 50_000, 500_000):
            X = load("squares")[:rows]
            np.save(f"{folder}/x.npy", X)
            pd.DataFrame(X[:, ::4]).add_prefix("x").to_csv(f"{folder}/x.csv", index=False)
            for kind in READ:
                for command, code in JOBS.items():
                    ours = f"-m klados {command} x.{kind} --out out.{kind}".split()
                    script = ["-c", "; ".join([READ[kind], code, WRITE[kind]])]
                    jobs = {"klados": partial(run, ours), "script": partial(run, script)}
                    race(f"klados {command}, {rows:,} rows of {kind}", jobs, seeds)
