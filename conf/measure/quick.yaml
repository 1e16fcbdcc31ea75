# Checks that everything runs and agrees. One process gives no interval.
seconds: 0.02
processes: 1
max_processes: 1
min_slices: 3
warmup_seconds: 0.1
