"""Rules that turn estimated moments into weights."""
