"""PopART in a worker: the timed session, and what the record says about it."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import popart

from mlbench.worker import Backend, Failure, Graph, Job, OutOfMemory, Program, Runtime, Unsupported
from mlbench_popart import evidence, options, placement
from mlbench_popart.devices import Ipus
from mlbench_popart.sessions import Compiled
from mlbench_popart.settings import Ipu


class PopArtRuntime(Runtime):
    holds_weights = True

    def __init__(self, backend: Backend, job: Job) -> None:
        super().__init__(backend, job)
        if refusal := backend.refusal(self.settings):
            raise Unsupported(refusal)
        self.ipu = self.settings.group(Ipu)

    def read_back(self) -> dict[str, Any]:
        # The host's threads only compile and feed, and nothing but the affinity limits them.
        return {"threads": len(os.sched_getaffinity(0)), "device": "ipu", "tf32": False, "compile": "graph"}

    def put(self, array: np.ndarray, dtype: str) -> np.ndarray:
        # PopART has no tensors outside a session: it streams from host arrays.
        return np.array(array, dtype, order="C")

    def explain(self, error: Exception) -> Failure | None:
        if isinstance(error, popart.OutOfMemoryException):
            return OutOfMemory(
                "the program does not fit in the IPUs' memory; use a smaller batch_size, more shards, "
                "ipu.recompute=true or a lower ipu.available_memory"
            )
        return None

    def session(self, graph: Graph) -> Program:
        settings = self.settings
        steps = evidence.Steps(self) if settings.mode == "train" else None
        ipus = self._ipus = Ipus(self.job)
        device = ipus.device
        # The first process compiles, and the later ones load its result.
        cache = os.path.join(self.job.folder, "engines")
        timed = Compiled(self.job, device, enableEngineCaching=True, cachePath=cache)

        def examine(_: Any) -> dict[str, np.ndarray]:
            if settings.shards > 1:
                placement.describe(timed, program)
            found = steps.evidence(timed, device) if steps else evidence.outputs(self, timed, device)
            if self.ipu.report:
                self._report(device)
            # Another session may have taken its place on the device.
            timed.session.weightsFromHost()
            return found

        program = Program(
            timed.session.run,
            (timed.stepio,),
            examine,
            compile_seconds=timed.compile_seconds,
            batches_per_call=settings.batches_per_step * self.ipu.replicas,
            # The host still holds the initial weights and optimizer state.
            reset=timed.session.weightsFromHost if steps else None,
            settings={"ipu": {**options.read_back(self.ipu, timed.options), "simulate": ipus.simulated}},
            details={"device": ipus.describe()},
            unranked=self._unranked(ipus),
        )
        self._remark(program, timed, steps)
        return program

    def _unranked(self, ipus: Ipus) -> str | None:
        settings = self.settings
        if ipus.simulated:
            return "this is the time of Poplar's simulator on the host, not of an IPU"
        if self.ipu.data == "synthetic":
            return "with synthetic data nothing is moved to or from the host"
        shared = self.ipu.replicas * (settings.batches_per_step if options.accumulates(settings) else 1)
        if settings.mode == "train" and shared > 1:
            return f"it updates the weights once per {shared} batches, and not after each"
        return None

    def _remark(self, program: Program, timed: Compiled, steps: evidence.Steps | None) -> None:
        if self.settings.batches_per_step > 1:
            program.details["loop"] = "on the device, in PopART's step"
        if self.ipu.data == "synthetic":
            program.notes.append(
                "the timed session runs on zeros and returns nothing, so the results were checked in a "
                "second session of the same model, with real data"
            )
        else:
            program.notes.append("its time includes streaming inputs from the host and outputs back")
        if steps:
            program.details["optimizer"] = f"popart.{type(timed.optimizer).__name__}"
            program.notes += steps.notes()

    def _report(self, device: Any) -> None:
        """In a session of its own, since profiling instruments the program and slows it."""
        folder = os.path.join(self.job.folder, "keep")
        os.makedirs(folder, exist_ok=True)
        engine = {"autoReport.all": "true", "autoReport.directory": folder}
        profiled = Compiled(evidence.briefly(self.job), device, engineOptions=engine)
        profiled.run()
        with open(os.path.join(folder, "summary.txt"), "w", encoding="utf-8") as file:
            file.write(profiled.session.getSummaryReport())
