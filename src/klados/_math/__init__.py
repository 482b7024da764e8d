"""Distances, moments and linear algebra on single arrays, in the Array API alone."""
