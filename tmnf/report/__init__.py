"""From results to tables, plots and reports. Nothing here runs a codec."""
