"""Trained models in use, and their export."""
