"""What `import mlbench` offers. Each function has its own module, so `load` imports no engine."""
