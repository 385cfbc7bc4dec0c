"""import-linter keeps the folders' imports going one way. This does the same for single files."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too. The error names the files of a circle."""
    graph = grimp.build_graph("tricore", "tricore_apps", "tricore_instrumentation", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("tricore.language.graph") < order.index("tricore.grid.kernel")
