"""What the import contracts cannot say: they hold packages, and this holds every module."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    """Imports inside functions and under TYPE_CHECKING count too. A failure names the cycle."""
    graph = grimp.build_graph("tracer", "tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    imports["tracer.tui"] |= graph.find_descendants("tui")  # the name that it is installed under
    assert "tracer.engine.control.flat_graphs" in imports["tracer.engine.walk"]  # inside a function
    TopologicalSorter(imports).prepare()
