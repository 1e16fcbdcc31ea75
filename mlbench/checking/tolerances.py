"""How wrong a correct result may be, by dtype."""

from collections.abc import Iterable

from mlbench.worker import FLOATS, Settings

# Per value, relative to its size plus its tensor's deviation. The half types allow 20 and 8 roundings.
# A one-pixel shift scores above 0.1 even where every value is near the same large mean.
VALUES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2, "bfloat16": 3e-2}
# For ordinary values beside huge ones, where no reference shows whether the huge ones went into them, as
# the offset of an FFT's input does.
BESIDE_HUGE = {"float64": 1e-8, "float32": 3e-3, "float16": 5e-2, "bfloat16": 0.1}
# For a gradient as a whole, relative to its norm. Central differences limit float64.
GRADIENTS = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 6e-2}
# The same where intermediate values reach a kink. Rounding moves a few across it, and the error grows with
# the square root of their share: correct float32 ReLU networks of 18 layers reach 8e-3.
# A doubled gradient scores 0.5 or more.
KINKED_GRADIENTS = {"float64": 5e-3, "float32": 3e-2, "float16": 0.15, "bfloat16": 0.35}
# In the half types rounding alone changes a deep ReLU network's gradients by more than that: correct ResNets
# reach 0.5 in bfloat16 and 0.17 in float16. Up to here, a gradient is checked for its norm only.
UNDECIDED_GRADIENTS = {"float16": 0.3, "bfloat16": 0.7}
# A gradient may be off by this many times its roughness. That is a second difference, in which rounding
# noise counts 2.4 times, so this leaves a factor of ten for the chance in four directions.
PER_ROUGHNESS = 4
# TF32 multiplies with the 10 bits that float16 has.
TF32 = "float16"
# The relative disturbance that shows how much rounding is amplified. It is far above float64's own.
DISTURBANCE = 1e-7
# Below this, a dtype's values lose digits.
SMALLEST_NORMAL = {"float64": 2.0**-1022, "float32": 2.0**-126, "float16": 2.0**-14, "bfloat16": 2.0**-126}
# The distance between neighbouring values, as a share of their size, at most.
SPACING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# The largest values of float16, bfloat16 and float32.
LIMITS = (65504.0, (2 - 2.0**-7) * 2.0**127, (2 - 2.0**-23) * 2.0**127)


def coarsest(dtypes: Iterable[str]) -> str:
    """The float dtype whose rounding dominates; float64 if there is none."""
    return max((dtype for dtype in dtypes if dtype in FLOATS), key=VALUES.__getitem__, default="float64")


def for_gradients(dtype: str, kinked: bool, own: float | None) -> float:
    """The benchmark's `own` tolerance can only widen that of gradients."""
    return max((KINKED_GRADIENTS if kinked else GRADIENTS)[dtype], own or 0.0)


def for_roughness(dtype: str, roughness: float, own: float | None) -> float:
    """For the gradient of unknown code: as tight as for smooth functions, as far as it shows itself one."""
    return max(min(PER_ROUGHNESS * roughness, KINKED_GRADIENTS[dtype]), for_gradients(dtype, False, own))


def for_single_gradients(dtype: str, own: float | None) -> float:
    """For values beside huge ones. The roughness is that of the huge ones, so these may have kinks anyway."""
    return max(for_gradients(dtype, True, own), UNDECIDED_GRADIENTS.get(dtype, 0))


def undecided(error: float) -> str:
    """The scope of a check that passed only under UNDECIDED_GRADIENTS."""
    return (
        f"gradients by size only: their direction is off by {error:.2f} of their norm, which rounding alone "
        "can cause at this precision. A run in float32 checks them in full"
    )


def precision(settings: Settings) -> str:
    """The dtype whose tolerances a contender gets, where nothing is known about its mathematics."""
    return settings.autocast or (TF32 if settings.tf32 and settings.dtype == "float32" else settings.dtype)
