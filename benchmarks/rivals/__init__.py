"""The same work done with other libraries. Each module imports its own, so import only those you run."""
