"""Thresholds and answers for any model that compares faces."""
