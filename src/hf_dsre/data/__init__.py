"""Labelled sentences: reading them in any layout, and grouping them into bags."""
