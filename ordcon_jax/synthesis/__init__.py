"""The age-conditional generator, and the other sources of aged views."""
