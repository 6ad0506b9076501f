"""Runs of ordinary edits as a user would script them, with mcalloc and without. Each prints its answers as JSON."""
