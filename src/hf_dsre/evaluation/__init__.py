"""Metrics, the papers' protocols, predictions for whole datasets, and reports."""
