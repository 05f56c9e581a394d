"""The loop, steps, checkpoints, hosts and leases. It knows no task."""
