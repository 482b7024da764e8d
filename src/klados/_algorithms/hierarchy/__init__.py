"""Trees of clusters, built by merging or by splitting, and the ways to cut them."""
