"""Flax modules, readouts and pretrained weights."""
