"""Scores for estimates and for recognition."""
