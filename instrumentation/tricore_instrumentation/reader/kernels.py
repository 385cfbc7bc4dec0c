"""The compiler's report in a record."""

from typing import Any

from tricore_instrumentation.reader.model import Record


def compiled_kernels(record: Record) -> list[dict[str, Any]]:
    """Each compiled form of each kernel, from the rank that has most of its points. The largest come first."""
    everywhere = [kernel for facts in record.facts.values() for kernel in facts.get("kernels", [])]
    forms: dict[str, dict[str, Any]] = {}
    for kernel in sorted(everywhere, key=lambda kernel: -kernel["points"]):
        forms.setdefault(repr(kernel | dict.fromkeys(("points", "flops", "bytes"))), kernel)
    return list(forms.values())
