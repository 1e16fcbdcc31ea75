"""The worker's side of a hand-written loop. Another interpreter may have to import it."""

from typing import Any

from bench import by_hand
from mlbench.worker import system
from mlbench.worker.messages import Slice


def prepare_by_hand(order: dict[str, Any]) -> None:
    # In the allocator's state that workers have, or else whatever set-up happened to free would decide.
    system.settle_allocator()
    system.shift_heap()
    by_hand.prepare(order)


def turn_by_hand(request: list[Any]) -> list[Slice]:
    lead_in, slices = request
    system.move_to_first_cpu()
    led = [(by_hand.seconds(calls), calls) for calls in lead_in.parts(slices[0])]
    return [Slice(by_hand.seconds(calls), calls, () if index else led) for index, calls in enumerate(slices)]
