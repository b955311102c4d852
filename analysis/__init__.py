"""Statistics, figures and the report. `report.write_report` is the way in."""
