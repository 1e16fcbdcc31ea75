"""How much memory the two sides of a pair held."""

from typing import NamedTuple

from mlbench.results.records import Record

# Allocators take memory from the system in steps, so the same code differs by up to this between processes.
NOISE_BYTES = 8 << 20
TOO_SMALL = "too small to see"


class Sizes(NamedTuple):
    """Bytes. 0 stands for too small to see, and None for not reported."""

    old: int | None
    new: int | None

    def moved(self, share: float, least_bytes: int = NOISE_BYTES) -> int:
        """1 if it rose by more than both amounts, -1 if it fell so, and otherwise 0."""
        if self.old is None or self.new is None:
            return 0
        small, large = sorted((self.old, self.new))
        if large - small <= max(share * small, least_bytes):
            return 0
        return 1 if self.new > self.old else -1


def sizes(old: Record, new: Record) -> Sizes:
    # Older releases did not look for growth, so counting it on one side would show a rise that is none.
    growth = all("memory_growth_bytes" in record.model_fields_set for record in (old, new))

    def held(record: Record, other: Record) -> int | None:
        peak = _peak(record, other)
        return peak + (record.memory_growth_bytes or 0) if growth and peak is not None else peak

    return Sizes(held(old, new), held(new, old))


def _peak(record: Record, other: Record) -> int | None:
    if record.peak_memory_bytes is not None:
        return record.peak_memory_bytes
    why = str(record.details.get("peak_memory"))
    # Older releases say "too small, or not reported". A figure from the same device tells which.
    reported = other.peak_memory_bytes is not None or other.details.get("peak_memory") == TOO_SMALL
    settled = why.startswith(TOO_SMALL) and reported and _device(record) == _device(other)
    return 0 if why == TOO_SMALL or settled else None


def _device(record: Record) -> tuple[object, ...]:
    return record.node, record.backend, record.settings.get("device")
