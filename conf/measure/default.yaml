# About a second of timing per case.
seconds: 1
processes: 5
precision: null
