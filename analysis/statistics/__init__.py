"""Numbers: intervals, verdicts and trends. It knows no page."""
