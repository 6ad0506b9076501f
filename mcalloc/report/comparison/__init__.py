"""The sections of a comparison's report. Their figures and verdict come from `studies.compare`."""
