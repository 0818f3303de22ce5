"""Modules import only from lower layers, and every public name has an example."""

import ast
import inspect
from importlib.util import resolve_name
from pathlib import Path

import pantk
from pantk.metrics.protocols import PROTOCOLS
from pantk.metrics.registry import SCORES
from pantk.metrics.rules import PQ_VARIANTS

LAYERS = """errors kernels core engine transforms validation pairing measure presets formats
metrics analysis pipeline scenes display explorer api datasets panoptic torch cli
__main__""".split()  # noqa: SIM905
RANK = {name: rank for rank, name in enumerate(LAYERS)}
ROOT = Path(pantk.__file__).parent


def iter_imports(node, package):
    """Yield every imported name, including lazy and TYPE_CHECKING imports."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from iter_imports(child, package)


def iter_modules():
    """Yield each module's path components, syntax tree and imported names."""
    for path in sorted(set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}):
        parts = path.relative_to(ROOT).with_suffix("").parts
        tree = ast.parse(path.read_text("utf-8"))
        yield parts, tree, list(iter_imports(tree, ".".join(["pantk", *parts[:-1]])))


def test_modules_import_only_from_lower_layers():
    violations = []
    for parts, _, imported in iter_modules():
        for module in imported:
            package, layer, *_ = [*module.split("."), ""]
            if package == "pantk" and layer not in (parts[0], "__version__"):
                if RANK[layer] >= RANK[parts[0]] or parts[0] == "kernels":
                    violations.append((parts, module))
            elif parts[0] in ("kernels", "core") and package in ("xarray", "dask", "pandas"):
                violations.append((parts, module))
    assert violations == []


def test_display_imports_only_constants_and_containers():
    """From the computation layers, display may import only constants and these containers."""
    containers = {"Rules", "Score", "ScoreTable", "Headline", "Overview", "LossTable", "PaperTable"}
    containers |= {"Scene", "MapPreview", "Viewport", "Confusion", "SegmentOutcomes"}
    containers |= {"average_existing"}
    names = [
        name.split(".")[1:]
        for parts, _, imported in iter_modules()
        for name in imported
        if parts[0] == "display" and name.startswith("pantk.")
    ]
    assert names
    assert [
        name
        for name in names
        if name[0] not in ("errors", "core", "display")
        and not (name[-1] in containers or name[-1].isupper())
    ] == []


def test_no_module_reads_the_private_state_of_a_result():
    readers = {
        "/".join(parts)
        for parts, tree, _ in iter_modules()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr in ("_evaluation", "_losses", "_inputs", "_overview", "_measurements")
        and ast.unparse(node.value) != "self"
    }
    assert readers == {"api/result"}


def test_public_signatures_can_be_inspected(sample_directory):
    """Annotations are evaluated here, so none may use a TYPE_CHECKING import."""
    result = pantk.evaluate("data/truth.json", "data/truth.json")
    comparison = pantk.compare({"a": result, "b": result})
    classes = (
        pantk.Result,
        pantk.Comparison,
        pantk.Evaluator,
        type(result.plot),
        type(comparison.plot),
    )
    functions = [getattr(pantk, name) for name in pantk.__all__]
    functions += [getattr(cls, name) for cls in classes for name in dir(cls) if name[0] != "_"]
    signatures = [inspect.signature(item) for item in functions if inspect.isfunction(item)]
    assert len(signatures) > 60


def test_no_code_compares_the_name_of_a_protocol_or_metric():
    names = {*PROTOCOLS, *PQ_VARIANTS} - set(SCORES)
    violations = [
        (parts, node.lineno)
        for parts, tree, _ in iter_modules()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        and any(
            getattr(operand, "attr", None) in ("protocol", "metric")
            or (isinstance(operand, ast.Constant) and operand.value in names)
            for operand in (node.left, *node.comparators)
        )
    ]
    assert violations == []


def test_every_public_name_has_an_example():
    public = {name: getattr(pantk, name) for name in pantk.__all__}
    names_without_example = [
        name
        for name, value in public.items()
        if not inspect.ismodule(value) and ">>>" not in (value.__doc__ or "")
    ]
    assert names_without_example == []
