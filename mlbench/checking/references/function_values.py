"""Running the user's NumPy reference, in a worker."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlbench.checking import gradients, magnitudes, ordinary_gradients, tolerances
from mlbench.checking.arrays import spread
from mlbench.worker import Failure, Settings, errors, leaves, values
from mlbench.worker.messages import save_arrays
from mlbench.worker.user.calls import real
from mlbench.worker.user.loading import Code

Forward = Callable[[Mapping[str, np.ndarray]], list[np.ndarray]]


@dataclass(frozen=True)
class Request:
    code: Code
    # The .npy file of each input, in order.
    arrays: dict[str, str]
    folder: str
    settings: Settings


@dataclass(frozen=True)
class Answer:
    # The file of each result, and the size that its errors are a share of.
    expected: dict[str, str]
    scales: dict[str, float]
    # For a result with ordinary values beside huge ones: the file of each value's response to a disturbance.
    responses: dict[str, str]
    # For each input, its `gradients.Slopes`: the files of the two arrays, `scale`, `vanishes` and `doubt`.
    slopes: dict[str, tuple[dict[str, str], float, bool, float]]


def save_outputs(request: Request) -> dict[str, str]:
    """The outputs alone, whatever the mode."""
    arrays, _ = _inputs(request)
    with np.errstate(all="ignore"):
        outputs = _forward(request.code, differentiated=False)(arrays)
    return save_arrays({f"out.{index}": output for index, output in enumerate(outputs)}, request.folder)


def compute(request: Request) -> Answer:
    mode, seed = request.settings.mode, request.settings.seed
    arrays, floats = _inputs(request)
    forward = _forward(request.code, differentiated=mode != "infer")
    outputs = forward(arrays)
    cotangents = _cotangents(outputs, request.settings)

    responses = {}
    if mode == "train":
        misses = _misses(outputs, request.settings).values()
        expected = {"loss": np.asarray(sum(np.square(miss).mean() for miss in misses))}
        scales = {"loss": 0.0}
    else:
        expected = {f"out.{index}": output for index, output in enumerate(outputs)}
        noise = {name: values.draw(seed, f"noise.{name}", arrays[name].shape, "float64") for name in floats}
        disturbed = {name: arrays[name] * (1 + tolerances.DISTURBANCE * noise[name]) for name in floats}
        scales = {}
        for name, output, moved in zip(expected, outputs, forward(arrays | disturbed), strict=True):
            response = _response(output, moved)
            scales[name] = _scale(output, response)
            if response is not None and next(magnitudes.tiers(output, scales[name]), None):
                responses[name] = response
    slopes = {}
    for name in floats if mode != "infer" else ():
        # Nothing is known about the function, so it may have kinks anywhere.
        found = gradients.slopes(
            forward, arrays, name, cotangents, seed, kinked=True, keep_order=True, measure_doubt=True
        )
        files = save_arrays(
            {"directions": np.stack(found.directions), "expected": found.expected}, request.folder
        )
        slopes[name] = files, found.scale, bool(found.vanishes), min(found.doubt, 1.0)
    return Answer(
        save_arrays(expected, request.folder), scales, save_arrays(responses, request.folder), slopes
    )


def single_slopes(request: Request) -> dict[str, str]:
    """For each float input, the file of its `ordinary_gradients.slopes`."""
    arrays, floats = _inputs(request)
    forward, seed = _forward(request.code, differentiated=True), request.settings.seed
    cotangents = _cotangents(forward(arrays), request.settings)
    found = {name: ordinary_gradients.slopes(forward, arrays, name, cotangents, seed) for name in floats}
    return save_arrays(found, request.folder)


def _inputs(request: Request) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays, with floats in float64, and the names of those."""
    arrays = {name: np.load(path) for name, path in request.arrays.items()}
    floats = [name for name, array in arrays.items() if array.dtype.kind == "f"]
    return arrays | {name: arrays[name].astype(np.float64) for name in floats}, floats


def _misses(outputs: list[np.ndarray], settings: Settings) -> dict[int, np.ndarray]:
    """How far each float output lies from its target in training, by its number."""
    floats = ((i, output) for i, output in enumerate(outputs) if output.dtype.kind == "f")
    return {i: output - values.target(settings.seed, i, output.shape, settings.dtype) for i, output in floats}


def _cotangents(outputs: list[np.ndarray], settings: Settings) -> dict[int, np.ndarray]:
    if settings.mode == "train":
        return {i: 2 * miss / miss.size for i, miss in _misses(outputs, settings).items()}
    floats = ((i, output) for i, output in enumerate(outputs) if output.dtype.kind == "f")
    return {i: values.cotangent(settings.seed, i, output.shape, settings.dtype) for i, output in floats}


def _response(output: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """How far each value moved, per unit of the disturbance."""
    if output.dtype.kind != "f" or moved.shape != output.shape:
        return None
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(moved.astype(np.float64) - output) / tolerances.DISTURBANCE)


def _scale(output: np.ndarray, response: np.ndarray | None) -> float:
    """The output's spread, or the size of the terms behind it if larger, as in a sum that cancels."""
    moves = np.zeros(0) if response is None else response[np.isfinite(response)]
    # The median, which the few values that the disturbance carries over a step cannot inflate.
    return max(spread(output), float(np.median(moves)) if moves.size else 0.0)


def _without_foreign_arguments(code: Code) -> Code:
    """A variant's own arguments, such as a block size, mean nothing to the reference that it inherits."""
    try:
        parameters = inspect.signature(code.load()).parameters
    except ValueError:
        return code
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return code
    return replace(code, args={name: value for name, value in code.args.items() if name in parameters})


def _forward(code: Code, differentiated: bool) -> Forward:
    function = _without_foreign_arguments(code).bound()

    def forward(arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        try:
            # Copies, since it may work in place.
            result = function(*map(np.array, arrays.values()))
        except Exception as error:
            raise errors.failure(error) from error
        outputs = [np.asarray(leaf) for leaf in leaves(result)]
        if not outputs or any(output.dtype.kind not in "fciub" for output in outputs):
            raise Failure(f"{code} returned {type(result).__name__}; it must return NumPy arrays of numbers")
        narrow = [output.dtype.name for output in outputs if output.dtype.name in ("float16", "float32")]
        if differentiated and narrow:
            raise Failure(
                f"{code} returned {narrow[0]}; it must keep its inputs' float64, since gradients are "
                "checked by finite differences"
            )
        return [real(output) for output in outputs]

    return forward
