"""Metrics, the papers' protocols, and calibration."""
