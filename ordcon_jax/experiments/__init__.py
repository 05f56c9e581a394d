"""Comparisons of training settings on equal terms, with intervals."""
