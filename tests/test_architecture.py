import ast
import graphlib
import re
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "segprob").rglob("*.py"))
# A module may import from its own package and from those on earlier lines.
LEVELS = (
    "errors",
    "schema runtime",
    "numerics registry",
    "io plotting stimuli",
    "core",
    "contours",
    "features",
    "regions",
    "mixture baselines",
    "guided",
    "layered",
    "evaluation pipeline",
    "api psychophysics",
    "experiments",
    "training",
    "reproduction",
    "cli",
    "__init__ __main__",
)
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names.split()}
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in SOURCES}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    """Every module of ours that it imports, at the top, in a function or for types alone."""
    names = imports(ast.walk(ast.parse(MODULES[module].read_text())))
    ours = (name for name in names if name.split(".")[0] == "segprob")
    return {name if name in MODULES else name.rpartition(".")[0] for name in ours}


def test_imports_point_one_way():
    for module in MODULES:
        own = module.split(".")[1]
        for name in own_imports(module):
            assert name in MODULES, f"{module} imports the whole package"
            assert (other := name.split(".")[1]) == own or LEVEL[other] < LEVEL[own], (module, name)


def test_no_cycle_joins_any_modules():
    order = graphlib.TopologicalSorter({module: own_imports(module) for module in MODULES})
    assert set(order.static_order()) == set(MODULES)


def test_the_top_level_and_each_module_stay_small():
    assert len(list((ROOT / "segprob").glob("*.py"))) <= 9
    assert [path.name for path in SOURCES if path.read_text().count("\n") > 400] == []


def test_no_private_part_of_torch_or_hydra_is_used():
    private = re.compile(r"\b(torch|hydra)(\.\w+)*\._(?!target_)[a-zA-Z]")
    assert [path.name for path in SOURCES if private.search(path.read_text())] == []


def test_the_declared_dependencies_are_the_imported_ones():
    def normal(name):
        return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")

    declared = set(
        map(normal, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    )
    modules = {
        name.split(".")[0]
        for path in SOURCES
        for name in imports(ast.walk(ast.parse(path.read_text())))
    }
    known = packages_distributions()
    used = {normal(known[module][0]) for module in modules - {"segprob"} if module in known}
    # torch writes events through tensorboard.
    assert used | {"tensorboard"} == declared
