import ast
import subprocess
import sys
from pathlib import Path

import pytest

import klados

SOURCE = Path(klados.__file__).parent
LAYERS = ["_backend", "_math", "_data", "_algorithms", "_estimators"]
OWNERS = {
    "torch": "_backend",
    "cupy": "_backend",
    "cupyx": "_backend",
    "triton": "_backend",
    "sklearn": "_estimators",
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def height(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


@pytest.mark.parametrize(
    "path", sorted(SOURCE.rglob("*.py")), ids=lambda p: str(p.relative_to(SOURCE))
)
def test_imports_point_downward(path):
    layer = path.relative_to(SOURCE).parts[0]
    for package, *inside in imports(path):
        if package == "klados":
            assert height(inside[0] if inside else "") <= height(layer)
        assert OWNERS.get(package, layer) == layer


def test_public_names():
    assert set(klados.__all__) == {
        *("backends", "move", "Stream", "save", "load", "TableEncoder", "segment", "Segmentation"),
        *("StandardScaler", "MinMaxScaler", "RobustScaler", "Normalizer", "PCA", "KMeans"),
        *("elbow", "choose_k", "KSearch"),
        *("silhouette_score", "silhouette_samples", "calinski_harabasz_score"),
        *("davies_bouldin_score", "adjusted_rand_score", "trustworthiness"),
        *("AgglomerativeClustering", "DivisiveClustering", "linkage", "NearestNeighbors"),
        *("DBSCAN", "HDBSCAN", "MeanShift", "GaussianMixture", "TSNE", "UMAP"),
        *("FastICA", "RandomProjection", "LinearDiscriminantAnalysis"),
        *("VarianceThreshold", "SelectKBest", "SequentialFeatureSelector"),
    }


def test_numpy_work_imports_no_other_array_library():
    program = (
        "import sys, klados; klados.KMeans(2).fit(klados.PCA().fit_transform([[0, 1], [2, 5]]));"
        "assert not {'torch', 'cupy', 'triton'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
