"""Mixtures of Gaussians, fitted by expectation and maximisation."""
