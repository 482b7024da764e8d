"""K-means: starts, the passes that refine them, and the budget that ties them together."""
