# Runs on zeros that are already on the device, with no transfers. Its times are not ranked.
data: synthetic
