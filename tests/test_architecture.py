"""What import-linter does not hold."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_cycle():
    graph = grimp.build_graph("recaudit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 200
