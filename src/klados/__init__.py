"""Find structure in unlabelled data, on NumPy, PyTorch or CuPy, wherever the data already is."""

from klados._backend.naming import backends
from klados._data.stream import Stream
from klados._estimators.choose_k import KSearch, choose_k, elbow
from klados._estimators.kmeans import KMeans
from klados._estimators.pca import PCA
from klados._estimators.scalers import MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from klados._estimators.scores import (
    adjusted_rand_score,
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
)
from klados._estimators.travel import load, move, save

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "KMeans",
    "KSearch",
    "MinMaxScaler",
    "Normalizer",
    "RobustScaler",
    "StandardScaler",
    "Stream",
    "adjusted_rand_score",
    "backends",
    "calinski_harabasz_score",
    "choose_k",
    "davies_bouldin_score",
    "elbow",
    "load",
    "move",
    "save",
    "silhouette_samples",
    "silhouette_score",
]
