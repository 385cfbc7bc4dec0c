"""Read the compiler's report from a record's facts."""

from typing import Any

from tricore_instrumentation.reader.model import Record


def compiled_kernels(record: Record) -> list[dict[str, Any]]:
    """Each compiled variant of each kernel, from the rank that ran it on the most points. The largest come first."""
    kernels = [kernel for facts in record.facts.values() for kernel in facts.get("kernels", [])]
    variants: dict[str, dict[str, Any]] = {}
    for kernel in sorted(kernels, key=lambda kernel: -kernel["points"]):
        variants.setdefault(repr(kernel | dict.fromkeys(("points", "flops", "bytes"))), kernel)
    return list(variants.values())
