"""Every feature through `lshp`, start-up and reading included."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.meter import Cost, run_lshp
from benchmarks.wide.in_python import choose_split
from benchmarks.wide.logs import Shape, get_labels_path
from lshp_core.evaluation.model_registry import get_model_specs


def measure_features(
    path: Path, shape: Shape, is_selected: Callable[[str], object], timeout: float
) -> Iterator[tuple[str, Cost]]:
    saved = path.with_suffix(".lshp")
    output_path = path.with_name("out.csv")
    compare = ["compare", path, "--split", choose_split(shape.users), "--models"]
    fast_models, networks = (
        ",".join(name for name, spec in get_model_specs().items() if spec.is_network == is_network)
        for is_network in (False, True)
    )
    commands = {
        "help": ["--help"],
        "inspect": ["inspect", path],
        "fit": ["fit", path, "--beta-m", 30, "--beta-s", 0.01, "--eta", 1],
        "auto, save": ["fit", path, "-o", saved],
        "open": ["fit", saved],
        "links": ["links", path, "-o", output_path],
        "intervals": ["fit", saved, "--intervals", "-o", path.with_name("checked.lshp")],
        **{name: [name, path] for name in ("funnel", "flow", "retention", "changes")},
        **{name: [name, saved, "--goal", "page 1"] for name in ("drivers", "credit")},
        "predict": ["predict", path, "-o", output_path],
        "compare": [*compare, fast_models],
        "compare: networks": [*compare, networks],
        "embed, map": ["embed", path, "-o", output_path],
        "embed, AUC table": ["embed", path, "--labels", get_labels_path(path), "--label", "bought"],
        "report": ["report", saved, "-o", output_path.with_suffix(".html")],
    }
    for name in filter(is_selected, commands):
        yield name, run_lshp(*commands[name], timeout=timeout)[0]
