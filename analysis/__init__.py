"""Statistics, figures and the report. `report.Report` is the way in."""
