"""Find structure in unlabelled data, on NumPy, PyTorch or CuPy, wherever the data already is."""

from klados._backend.naming import backends
from klados._data.move import move
from klados._estimators.kmeans import KMeans
from klados._estimators.pca import PCA
from klados._estimators.scalers import MinMaxScaler, Normalizer, RobustScaler, StandardScaler

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "KMeans",
    "MinMaxScaler",
    "Normalizer",
    "RobustScaler",
    "StandardScaler",
    "backends",
    "move",
]
