"""The kinds of CPU that code is compiled for."""

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from tricore import settings


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    def _has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_avx512(self) -> bool:
        return self._has("avx512f")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if self._has("avx") else 16

    @property
    def masks_well(self) -> bool:
        """Whether masked stores are fast. AVX2's cost a dozen plain stores on AMD's cores, and NEON has none."""
        return self.vector_bytes == 64

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or self._has("fma")


@cache
def host() -> Target:
    features = llvm.get_host_cpu_features()
    if not settings.avx512():
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())
