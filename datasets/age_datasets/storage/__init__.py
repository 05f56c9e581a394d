"""Local and remote files, written whole or not at all, and the formats of what we store."""
