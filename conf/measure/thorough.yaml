# For a regression gate: processes are added until each ratio is as precise as asked.
seconds: 4.5
processes: 15
min_processes: 15
max_processes: 30
precision: 0.01
