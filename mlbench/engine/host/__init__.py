"""This machine: its CPUs, its software, its speed, and who may use it."""
