"""The study of estimation risk: one function for each section of its report."""
