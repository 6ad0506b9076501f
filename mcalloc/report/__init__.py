"""The two reports, and the page and files that they share."""
