"""t-SNE and UMAP, as two choices over the same stages."""
