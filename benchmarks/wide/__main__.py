"""Time and peak memory of every feature, through each interface, on logs of many shapes."""

import argparse
import re
import tempfile
from functools import cache, partial
from pathlib import Path

from benchmarks.common import IS_SMOKE_RUN, limit_cases, print_machine_info, print_table
from benchmarks.meter import Cost
from benchmarks.wide import in_python, on_command_line, on_page
from benchmarks.wide.logs import SHAPES, write_simulated_log

INTERFACES = {"python": in_python, "command": on_command_line, "page": on_page}
# The command and the page add a constant overhead to Python's cost, so they run fewer shapes.
DEFAULT_SHAPES = {
    "python": list(SHAPES),
    "command": ["small", "usual", "baskets"],
    "page": ["usual", "catalogue"],
}
# These features refit many times or train for a fixed step count, so they default to one shape.
SLOW_FEATURES = re.compile("intervals|AUC table|networks|rtpp|narm|sasrec")
SMOKE_FEATURES = re.compile("^(inspect|auto, save|report|Data.*|Influence|Share|.*report)$")
MAX_GROWTH = 12
MAX_RESPONSE_SECONDS = 1.0
# Smaller costs are noise, and are clamped to these values.
NOISE_FLOOR = Cost(seconds=0.05, megabytes=20)

Costs = dict[str, dict[str, Cost]]  # by feature and shape


def format_cost(cost: Cost) -> str:
    seconds = f"{cost.seconds:.{2 if cost.seconds < 1 else 1 if cost.seconds < 10 else 0}f}"
    return f"{seconds} / {cost.megabytes:,.0f} {cost.note.partition(':')[0]}".strip()


def print_growth(costs: Costs) -> None:
    """Print the cost ratios at ten times the users: those above `MAX_GROWTH`, or the largest."""
    for measure in ("seconds", "megabytes"):
        ratios = sorted(
            (
                getattr(large, measure)
                / max(getattr(cost, measure) for cost in (small, NOISE_FLOOR)),
                f"{feature} on {shape}",
            )
            for feature, by_shape in costs.items()
            for shape, small in by_shape.items()
            if (large := by_shape.get(f"{shape}×10"))
        )
        reported = [entry for entry in ratios if entry[0] > MAX_GROWTH] or ratios[-1:]
        for ratio, description in reported:
            verdict = "TOO STEEP" if ratio > MAX_GROWTH else "the steepest"
            print(f"Ten times the users, {verdict}: {description}, {ratio:.1f} times the {measure}")


def print_response_times(costs: Costs) -> None:
    """Print, for each shape, the controls that were slowest to show a result or progress."""
    by_shape: dict[str, list[tuple[float, str]]] = {}
    for feature, shape_costs in costs.items():
        for shape, cost in shape_costs.items():
            if cost.response_seconds is not None:
                by_shape.setdefault(shape, []).append((cost.response_seconds, feature))
    for shape, responses in by_shape.items():
        slowest = [entry for entry in responses if entry[0] > MAX_RESPONSE_SECONDS] or [
            max(responses)
        ]
        print(f"Slowest to answer on {shape}: {', '.join(f'{f} {s:.2f} s' for s, f in slowest)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--features", type=re.compile, help="a pattern for their names")
    parser.add_argument("--limit", type=float, default=600, help="seconds for one feature")
    arguments = parser.parse_args()
    print_machine_info()

    def is_selected(shape: str, feature: str) -> bool:
        if arguments.features:
            return bool(arguments.features.search(feature))
        if IS_SMOKE_RUN and interface != "python":  # each command starts an interpreter
            return bool(SMOKE_FEATURES.search(feature))
        return (shape == "usual" and not IS_SMOKE_RUN) or not SLOW_FEATURES.search(feature)

    with tempfile.TemporaryDirectory() as directory:
        get_log_path = cache(
            lambda shape: write_simulated_log(SHAPES[shape], Path(directory) / f"{shape}.csv")
        )
        for interface in arguments.interfaces:
            costs: Costs = {}
            shapes = limit_cases(arguments.shapes or DEFAULT_SHAPES[interface])
            for shape in shapes:
                for feature, cost in INTERFACES[interface].measure_features(
                    get_log_path(shape), SHAPES[shape], partial(is_selected, shape), arguments.limit
                ):
                    costs.setdefault(feature, {})[shape] = cost
                    response = (
                        f", answered in {cost.response_seconds:.2f}"
                        if cost.response_seconds
                        else ""
                    )
                    reason = cost.note.partition(":")[2]
                    print(
                        f"{interface}, {shape}, {feature}: {format_cost(cost)}{response}{reason}",
                        flush=True,
                    )
            print_table(
                f"{interface}: s / MB",
                {
                    feature: {
                        shape: format_cost(shape_costs[shape]) if shape in shape_costs else ""
                        for shape in shapes
                    }
                    for feature, shape_costs in costs.items()
                },
            )
            print_growth(costs)
            print_response_times(costs)
            notes = (cost.note for by_shape in costs.values() for cost in by_shape.values())
            if failures := [note for note in notes if note.startswith("FAILED")]:
                raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
