"""Studies on a market whose truth is known."""
