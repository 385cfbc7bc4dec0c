"""Give each task of a dense product's plan its work and its buffer."""

from tricore.grid.field import Field
from tricore.linalg.plans import DEPTHS, MatrixTask, Summa, dense_plan
from tricore.linalg.processor import Buffer, MatrixProgram, Processor, TaskWork, Window


def _block(field: Field) -> Window:
    (rows, columns), (stride, _, itemsize) = field.grid.block, field.storage.strides[1]
    start = field.storage.address + rows.start * stride + columns.start * itemsize
    return Window(start, rows.stop - rows.start, columns.stop - columns.start, stride)


def summa_program(processor: Processor, a: Field, b: Field, c: Field) -> MatrixProgram:
    grid, itemsize, result = c.grid, c.grid.dtype.itemsize, _block(c)
    rows, _, columns = grid.runtime.decomposition.axes
    summa, depth = Summa(rows, columns, a.shape[1]), DEPTHS[grid.strategy]
    panels = summa.panels(summa.width)
    widest = max(map(len, panels))
    buffers: dict[tuple[str, int], Buffer] = {}

    def held(part: str, panel: range) -> Window | None:
        """A panel as it lies in this rank's own block, if it does."""
        field, local = (a, a.grid.block[1]) if part == "A" else (b, b.grid.block[0])
        if not local.start <= panel.start < local.stop:
            return None
        inner = range(panel.start - local.start, panel.stop - local.start)
        where = (range(result.rows), inner) if part == "A" else (inner, range(result.columns))
        return _block(field).part(*where, itemsize)

    def packed(part: str, k: int) -> tuple[Window, Buffer]:
        across = result.rows if part == "A" else result.columns
        if (part, k % depth) not in buffers:
            buffers[part, k % depth] = processor.buffer(across * widest * itemsize)
        buffer, width = buffers[part, k % depth], len(panels[k])
        shape = (across, width) if part == "A" else (width, across)
        window = Window(buffer.memory.address, *shape, shape[1] * itemsize)
        return window, buffer._replace(size=across * width * itemsize)

    def work_of(task: MatrixTask) -> TaskWork:
        k, panel = task.panel, panels[task.panel]
        if task.kind == "compute":
            left, right = (held(part, panel) or packed(part, k)[0] for part in "AB")
            work, points = processor.gemm(left, right, result, k > 0), result.rows * result.columns
            values = len(panel) * (result.rows + result.columns) + points * (1 + (k > 0))
            return TaskWork(work, None, "gemm", (points, 2 * points * len(panel), values * itemsize))
        window, buffer = packed(task.part, k)
        source = held(task.part, panel) if task.kind == "pack" else None
        return TaskWork(source and processor.copy(window, source), buffer)

    tasks = dense_plan(grid.strategy, summa, panels, grid.rank)
    return MatrixProgram(processor, tasks, [*map(work_of, tasks)])
