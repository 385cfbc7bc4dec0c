"""The fields that hold a grid's fixed values."""

from tricore.axes import minus, plus
from tricore.box import Box
from tricore.language.field_type import FieldType
from tricore.language.fixed_values import FixedValues
from tricore.runtime.grid_runtime import FieldState, GridRuntime


class FixedField(FieldState):
    def __init__(self, runtime: GridRuntime, values: FixedValues) -> None:
        super().__init__(runtime, values.name, FieldType(values.components, values.axes, fixed=values.checksum))
        self.values = values

    def start_memory(self) -> None:
        """Write the block and its whole halo, which is therefore never exchanged."""
        device = self.runtime.device
        box = Box(
            minus(device.block.lo, device.layout.halo),
            plus(plus(device.block.lo, device.layout.block), device.layout.halo),
        )
        device.write(self.storage, box, self.values.on(box))


def field_of(values: FixedValues, runtime: GridRuntime) -> FieldState:
    """The field that holds some fixed values. Equal values share one, which lives as long as the grid."""
    with runtime.queue.lock:
        if values.checksum not in runtime.fixed_fields:
            runtime.fixed_fields[values.checksum] = FixedField(runtime, values)
        return runtime.fixed_fields[values.checksum]
