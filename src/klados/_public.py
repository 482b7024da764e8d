"""The flat list of public names."""

from klados._backend.naming import backends
from klados._data.stream import Stream
from klados._estimators.agglomerative import AgglomerativeClustering, linkage
from klados._estimators.choose_k import KSearch, choose_k, elbow
from klados._estimators.density import DBSCAN, HDBSCAN
from klados._estimators.discriminant import LinearDiscriminantAnalysis
from klados._estimators.divisive import DivisiveClustering
from klados._estimators.encoder import TableEncoder
from klados._estimators.ica import FastICA
from klados._estimators.kmeans import KMeans
from klados._estimators.maps import TSNE, UMAP
from klados._estimators.mean_shift import MeanShift
from klados._estimators.mixture import GaussianMixture
from klados._estimators.neighbours import NearestNeighbors
from klados._estimators.pca import PCA
from klados._estimators.random_projection import RandomProjection
from klados._estimators.scalers import MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from klados._estimators.scores import (
    adjusted_rand_score,
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
    trustworthiness,
)
from klados._estimators.selection import SelectKBest, VarianceThreshold
from klados._estimators.sequential import SequentialFeatureSelector
from klados._estimators.travel import load, move, save
from klados._segment.job import segment
from klados._segment.result import Segmentation

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "PCA",
    "TSNE",
    "UMAP",
    "AgglomerativeClustering",
    "DivisiveClustering",
    "FastICA",
    "GaussianMixture",
    "KMeans",
    "KSearch",
    "LinearDiscriminantAnalysis",
    "MeanShift",
    "MinMaxScaler",
    "NearestNeighbors",
    "Normalizer",
    "RandomProjection",
    "RobustScaler",
    "Segmentation",
    "SelectKBest",
    "SequentialFeatureSelector",
    "StandardScaler",
    "Stream",
    "TableEncoder",
    "VarianceThreshold",
    "adjusted_rand_score",
    "backends",
    "calinski_harabasz_score",
    "choose_k",
    "davies_bouldin_score",
    "elbow",
    "linkage",
    "load",
    "move",
    "save",
    "segment",
    "silhouette_samples",
    "silhouette_score",
    "trustworthiness",
]
