import ast
import re
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "segprob").rglob("*.py"))
# A module may import its own name and those of earlier levels.
LEVELS = (
    "errors atomic resample quadratics",
    "types runtime checkpoints registry segmentation",
    "data figures models",
    "storage features",
    "evaluation mixture layered baselines",
    "guided",
    "pipeline",
    "api",
    "experiments",
    "training",
    "reproduction",
    "cli",
    "__init__ __main__",
)
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names.split()}
# Settings call their model, and a result saves and draws itself, by importing inside the method.
LATE_IMPORTERS = ("models", "segmentation")


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_point_one_way_and_modules_stay_short(path):
    own, text = path.relative_to(ROOT / "segprob").parts[0].removesuffix(".py"), path.read_text()
    tree = ast.parse(text)
    running = [node for node in tree.body if not isinstance(node, ast.If)]
    nodes = running if own in LATE_IMPORTERS else [n for node in running for n in ast.walk(node)]
    for name in imports(nodes):
        package, part, *_ = [*name.split("."), None]
        assert own == "cli" or package not in ("hydra", "omegaconf")
        if package == "segprob" and part not in (None, own):
            assert LEVEL[part] < LEVEL[own], name
    assert text.count("\n") <= 400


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
    # torch writes events through tensorboard, and timm builds on torchvision.
    assert used | {"tensorboard", "torchvision"} == declared
