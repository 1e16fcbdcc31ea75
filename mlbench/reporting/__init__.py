"""Showing records: the console, the HTML report and exports."""
