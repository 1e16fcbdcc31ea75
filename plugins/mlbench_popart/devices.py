"""Getting the IPUs that a case needs, or Poplar's model of them."""

import fcntl
import os
import weakref
from typing import Any

import popart

from mlbench.worker import Job, OutOfMemory, Unavailable
from mlbench_popart.limits import power_of_two
from mlbench_popart.settings import Ipu

# A whole Mk2 chip. By default the model has 4 tiles, which hold next to nothing.
SIMULATED = {"ipuVersion": "ipu2", "tilesPerIPU": 1472}


class Ipus:
    """The device stays attached while this object exists."""

    def __init__(self, job: Job) -> None:
        ipu = job.settings.group(Ipu)
        count = power_of_two(job.settings.shards) * ipu.replicas
        if ipu.simulate:
            self.device = popart.DeviceManager().createIpuModelDevice({"numIPUs": count, **SIMULATED})
            return
        # A contender that holds IPUs takes a shared lock on its comparison's folder.
        rivals = os.open(os.path.dirname(job.folder), os.O_RDONLY)
        weakref.finalize(self, os.close, rivals)
        self.device = _acquire(count, rivals)
        fcntl.flock(rivals, fcntl.LOCK_SH)

    @property
    def simulated(self) -> bool:
        return bool(self.device.type != popart.DeviceType.Ipu)

    def describe(self) -> str:
        device, what = self.device, "simulated IPUs" if self.simulated else "IPUs"
        return f"{what}: {device.numIpus} x {device.ipuVersion}, {device.tilesPerIPU} tiles each"


def _acquire(count: int, rivals: int) -> Any:
    manager = popart.DeviceManager()
    if not manager.enumerateDevices(numIpus=count):
        raise Unavailable(
            f"this needs {count} IPU(s), and PopART finds no such device; "
            "use fewer shards or replicas, or ipu=simulator"
        )
    device = manager.tryAcquireAvailableDevice(numIpus=count)
    if device is not None:
        return device
    try:
        fcntl.flock(rivals, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        # This outcome makes the controller run the contenders one at a time.
        raise OutOfMemory(f"the other contenders leave no device of {count} IPU(s) free") from None
    fcntl.flock(rivals, fcntl.LOCK_UN)
    raise Unavailable(f"every device of {count} IPU(s) is in use; gc-monitor shows by whom")
