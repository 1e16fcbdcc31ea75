"""The worker's side of each kind of benchmark. Each module has `prepare(runtime) -> Program`."""
