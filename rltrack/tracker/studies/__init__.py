"""Studies: their contracts, candidates and reports."""
