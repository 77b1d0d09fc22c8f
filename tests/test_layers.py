import ast
from graphlib import TopologicalSorter

from nli_spark.storage.location import PACKAGE_FOLDER

LAYERS = [
    *("errors", "progress", "settings", "storage", "spark", "corpus", "annotate", "lm", "features"),
    *("systems", "model", "explain", "api", "evaluation", "report", "scheduling", "jobs", "cli", "submit"),
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE_FOLDER.parent).with_suffix("").parts).removesuffix(".__init__")


def imports():
    """The modules of ours that each one imports, at its top or inside a function."""
    # The package's own __init__ only hands out the public names, on demand.
    paths = {module_name(path): path for path in PACKAGE_FOLDER.rglob("*.py")}
    del paths["nli_spark"]
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                inner = [f"{node.module}.{alias.name}" for alias in node.names]
                found[name] |= {module if module in paths else node.module for module in inner}
    return {name: imported & paths.keys() for name, imported in found.items()}


def test_a_layer_imports_only_those_before_it():
    def rank(module):
        return [*LAYERS, "install_kenlm", "__main__"].index(module.split(".")[1])

    upwards = [
        (name, other) for name, others in imports().items() for other in others if rank(other) > rank(name)
    ]
    assert upwards == []


def test_no_modules_import_each_other_in_a_circle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)
