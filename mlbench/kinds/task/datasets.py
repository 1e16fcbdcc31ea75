"""A task's data, from a CSV file or generated, and its three splits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlbench.errors import Invalid
from mlbench.kinds.task import columns
from mlbench.kinds.task.table import Table, shown
from mlbench.worker import values

Arrays = dict[str, np.ndarray]
Sentences = Sequence[Sequence[str]]

# The share of the rows that validation gets, and the test too.
HELD_OUT = 0.15
# With fewer, validation would have under three rows.
FEWEST_ROWS = 20
# The token that starts the decoder, ends a target and pads.
END = 0
# The generated data. These sizes take hundreds of steps to learn, and several epochs.
ROWS = 2000
FEATURES, CLASSES, CLUSTERS, CLUSTER_SPREAD = 8, 4, 48, 0.25
SYMBOLS, LENGTHS = 8, (2, 4)


@dataclass(frozen=True)
class Dataset:
    # By the names of the graph's inputs. The first axis of each is the row.
    arrays: Arrays
    # What the model's shape depends on.
    sizes: dict[str, int]
    # The names of the file's columns that are not used.
    left_out: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return len(self.arrays["labels"])

    def checksum(self) -> str:
        """A hash of the parsed values, so it does not depend on how the file was saved."""
        digest = hashlib.sha256()
        for array in self.arrays.values():
            digest.update(f"{array.shape}".encode() + np.ascontiguousarray(array, "<f8").tobytes())
        return digest.hexdigest()

    def splits(self, seed: int, dtype: str) -> dict[str, Arrays]:
        """The rows in a seeded order. Features are standardised by the training rows alone."""
        order = values.generator(seed, "split").permutation(self.rows)
        counts = split_sizes(self.rows)
        rows = dict(zip(counts, np.split(order, np.cumsum(list(counts.values()))[:-1]), strict=True))
        arrays = dict(self.arrays)
        if "x" in arrays:
            seen = arrays["x"][rows["train"]]
            spread = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1)
            arrays["x"] = (arrays["x"] - seen.mean(axis=0)) / spread
        arrays = {name: values.rounded(a, dtype) if a.dtype.kind == "f" else a for name, a in arrays.items()}
        return {split: {name: array[own] for name, array in arrays.items()} for split, own in rows.items()}


def split_sizes(rows: int) -> dict[str, int]:
    held_out = round(rows * HELD_OUT)
    return {"train": rows - 2 * held_out, "validation": held_out, "test": held_out}


def read_features(table: Table, label: str, ignore: Sequence[str], decimal: str | None) -> Dataset:
    """Every column but the label, the index and those to `ignore` is a feature."""
    labelled = table.position(label, "label")
    ignored = {table.position(name, "ignore") for name in ignore}
    others = [position for position in range(len(table.header)) if position != labelled]
    features = [each for each in others if each not in ignored and not columns.is_index(table, each)]
    if not features:
        raise Invalid("args.data", f"{table.name} has no column of features beside {shown(label)}")
    _check_rows(table)
    # Sorted by name, so that reordering the columns does not change their weights.
    features.sort(key=lambda position: table.header[position].casefold())
    x, labels = columns.numbers(table, features, decimal), columns.classes(table, labelled)
    if not labels.any():
        raise Invalid(
            "args.label",
            f"{table.name}: {shown(label)} has the same class in every row; name a column with two "
            "or more classes",
        )
    return _features(x, labels, _left_out(table, [labelled, *features]))


def read_pairs(table: Table, source: str, label: str) -> Dataset:
    used = [table.position(source, "source"), table.position(label, "label")]
    if used[0] == used[1]:
        raise Invalid("args.source", f"{shown(source)} is the label column too; name two columns")
    _check_rows(table)
    return _pairs(columns.tokens(table, used[0]), columns.tokens(table, used[1]), _left_out(table, used))


def clusters(seed: int) -> Dataset:
    """Each class is a dozen round clusters, mixed with the other classes' and so not linearly separable."""
    random = values.generator(seed, "clusters")
    centres, cluster = random.standard_normal((CLUSTERS, FEATURES)), np.arange(ROWS) % CLUSTERS
    x = centres[cluster] + CLUSTER_SPREAD * random.standard_normal((ROWS, FEATURES))
    return _features(x, (cluster % CLASSES).astype(np.int32))


def reversals(seed: int) -> Dataset:
    """Each target is its source backwards. No source occurs twice, so the test split is all new."""
    random = values.generator(seed, "reversals")
    drawn: dict[tuple[str, ...], None] = {}
    while len(drawn) < ROWS:
        length = random.randint(LENGTHS[0], LENGTHS[1] + 1)
        drawn[tuple(map(str, random.randint(SYMBOLS, size=length)))] = None
    return _pairs(list(drawn), [source[::-1] for source in drawn])


def _check_rows(table: Table) -> None:
    if len(table.rows) < FEWEST_ROWS:
        problem = f"has {len(table.rows)} rows; training, validation and test need {FEWEST_ROWS} or more"
        raise Invalid("args.data", f"{table.name} {problem}")


def _left_out(table: Table, used: Sequence[int]) -> tuple[str, ...]:
    return tuple(name or f"column {at + 1}" for at, name in enumerate(table.header) if at not in used)


def _features(x: np.ndarray, labels: np.ndarray, left_out: tuple[str, ...] = ()) -> Dataset:
    sizes = {"input_size": x.shape[1], "classes": int(labels.max()) + 1}
    return Dataset({"x": x, "labels": labels}, sizes, left_out)


def _pairs(sources: Sentences, targets: Sentences, left_out: tuple[str, ...] = ()) -> Dataset:
    source, labels = _numbered(sources, spare=0), _numbered(targets, spare=1)
    # The last token of each row is END, so this puts END first.
    previous = np.roll(labels, 1, axis=1)
    counted = np.arange(labels.shape[1]) <= (labels != END).sum(axis=1, keepdims=True)
    arrays = {
        "source": source,
        "lengths": (source != END).sum(axis=1, dtype=np.int32),
        "previous": previous,
        "labels": labels,
        "mask": counted.astype(np.float64),
    }
    sizes = {
        "source_steps": source.shape[1],
        "source_tokens": int(source.max()) + 1,
        "target_steps": labels.shape[1],
        "target_tokens": int(labels.max()) + 1,
    }
    return Dataset(arrays, sizes, left_out)


def _numbered(sequences: Sentences, spare: int) -> np.ndarray:
    """Tokens numbered from 1 as they appear, and padded with END to `spare` beyond the longest."""
    vocabulary: dict[str, int] = {}
    found = np.full((len(sequences), max(map(len, sequences)) + spare), END, np.int32)
    for row, sequence in zip(found, sequences, strict=True):
        row[: len(sequence)] = [vocabulary.setdefault(token, len(vocabulary) + 1) for token in sequence]
    return found
