"""Layers that trunks share."""
