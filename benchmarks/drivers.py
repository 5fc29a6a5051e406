"""Drivers on simulated shoppers with known effects, over many seeds."""

import argparse

import pandas as pd

import lshp_core as lshp
from benchmarks.common import choose_size, limit_cases, print_machine_info, print_table
from sample_data import phone_shop
from tests.goals.shoppers import DRIVERS, SCENARIOS, simulate_shoppers

MIN_EFFECT = 0.03
# With 24 reruns, the true effect's Monte Carlo error is about a quarter of an estimate's error.
RERUNS = choose_size(24, 1)


def format_true_count(mask: pd.Series) -> str:
    return f"{mask.sum()} of {len(mask)}"


def evaluate_scenario(name: str, seeds: list[int]) -> dict[str, str]:
    scenario = SCENARIOS[name]
    effect_tables = []
    null_tables = []
    for seed in seeds:
        log, truth = simulate_shoppers(scenario, seed, reruns=RERUNS)
        effect_tables.append(lshp.drivers(log, "Purchase").set_index("action").assign(truth=truth))
        null_tables.append(
            lshp.drivers(
                simulate_shoppers(scenario._replace(effect_scale=0.0), seed)[0], "Purchase"
            )
        )
    results = pd.concat(effect_tables)
    true_drivers = results.loc[DRIVERS]
    large = true_drivers[true_drivers["truth"].abs() >= MIN_EFFECT]
    return {
        "true effects, points": " to ".join(
            f"{100 * bound:.1f}" for bound in true_drivers["truth"].abs().agg(["min", "max"])
        ),
        "found, of 3 points or more": format_true_count(
            large["verdict"] == (large["truth"] > 0).map({True: "raises", False: "lowers"})
        ),
        "interval covers the truth": format_true_count(
            true_drivers["truth"].between(true_drivers["low"], true_drivers["high"])
        ),
        "decoy is no driver": format_true_count(results.loc[["Decoy"], "verdict"] == "unproven"),
        "nor what follows the goal": format_true_count(
            pd.Series(
                [
                    "Track order" not in table.query("verdict != 'unproven'").index
                    for table in effect_tables
                ]
            )
        ),
        "none with nothing planted": format_true_count(
            pd.Series([(table["verdict"] == "unproven").all() for table in null_tables])
        ),
    }


def evaluate_personas(seeds: list[int]) -> dict[str, str]:
    """Evaluate drivers on the phone shop simulation, without the labels that name its personas."""
    true_drivers = [*phone_shop.POSITIVE_DRIVERS, phone_shop.NEGATIVE_DRIVER]
    logs = (lshp.read_log(pd.DataFrame(phone_shop.simulate_shoppers(seed)[0])) for seed in seeds)
    results = pd.concat(lshp.drivers(log, "Purchase").set_index("action") for log in logs)
    is_driver = results["verdict"] != "unproven"
    return {
        "planted are found": format_true_count(is_driver[true_drivers]),
        "decoy is no driver": format_true_count(~is_driver[[phone_shop.DECOY]]),
        "others with a verdict": format_true_count(
            is_driver.drop([*true_drivers, phone_shop.DECOY])
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(200, 220), metavar=("FIRST", "STOP"))
    seeds = limit_cases(range(*parser.parse_args().seeds))
    print_machine_info()
    print_table(
        "simulated world", {name: evaluate_scenario(name, seeds) for name in limit_cases(SCENARIOS)}
    )
    print_table("simulated", {"phone shop without labels": evaluate_personas(seeds)})


if __name__ == "__main__":
    main()
