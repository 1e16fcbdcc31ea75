"""Which of TensorFlow's sets of kernels will run a case. They differ in what they can do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kernels:
    compile: str
    gpu: bool
    onednn: bool
    # Whether the case runs a backward pass.
    gradients: bool

    @property
    def xla(self) -> bool:
        return self.compile == "jit"

    def by_onednn(self, dtype: str) -> bool:
        """Whether oneDNN is sure to take an image operator. With half precision that depends on the CPU."""
        return self.onednn and not (self.gpu or self.xla) and dtype == "float32"

    def stock(self, dtype: str) -> bool:
        """Whether the plain CPU kernels may run it. Their gradients support no groups or dilation."""
        return not (self.gpu or self.xla or self.by_onednn(dtype))
