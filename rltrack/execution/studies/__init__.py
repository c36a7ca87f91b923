"""Running a study: training its candidates, and judging them."""
