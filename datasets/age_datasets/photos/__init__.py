"""From a photo to an aligned crop, and what is computed from crops."""
