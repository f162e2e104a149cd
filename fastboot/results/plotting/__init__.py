"""Matplotlib plots of results and ensembles."""
