"""The controller's handles on servers and workers."""
