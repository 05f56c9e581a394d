"""Training on arrays: the config, the loop, and the run folder."""
