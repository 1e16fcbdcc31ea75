# Poplar's model of an IPU. Its times are not those of the hardware.
simulate: true
