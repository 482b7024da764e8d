"""Choosing k: one sweep over the values of k, and the rules that read it."""
