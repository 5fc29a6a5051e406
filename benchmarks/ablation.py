"""Ablation of LSHP+'s first stage: the change in test MAP when each expert is removed."""

import numpy as np

from benchmarks.common import SPLITS, limit_cases, parse_logs_directory, print_table, read_split
from lshp_core.plus.experts import EXPERTS, GATED_EXPERTS
from lshp_core.plus.predictor import PlusPredictor
from lshp_core.plus.training import create_statistics_builder, train_first_stage
from lshp_core.prediction.metrics import compute_accuracy
from lshp_core.prediction.queries import Cases


def main() -> None:
    directory = parse_logs_directory(__doc__)
    reasons = [EXPERTS[name].reason for name in GATED_EXPERTS]
    # Experts that share a reason substitute for each other, so also remove each such group.
    expert_groups = {
        f"all “{reason}”": [name for name in GATED_EXPERTS if EXPERTS[name].reason == reason]
        for reason in dict.fromkeys(reasons)
        if reasons.count(reason) > 1
    }
    trials = {f"`{name}`": ([name], 0) for name in GATED_EXPERTS} | {
        name: (names, 0) for name, names in expert_groups.items()
    }
    trials["nothing, with another seed"] = [], 1
    trials = dict(limit_cases(trials.items()))
    rows: dict[str, dict[str, str]] = {name: {} for name in trials}
    for split in SPLITS:
        train, test = read_split(directory, split)
        test = test.with_actions(train.actions)
        cases = Cases.from_mask(test, test.has_history)
        scores = []
        builder = create_statistics_builder(train, 0)
        for removed, seed in [([], 0), *trials.values()]:
            names = [name for name in GATED_EXPERTS if name not in removed]
            stages = train_first_stage(builder, seed, names=names)
            model = PlusPredictor(stages, builder.build_statistics(), train.users)
            scores.append(
                np.mean(
                    [
                        compute_accuracy(model.rank_cases(variant)).map
                        for variant in (cases, cases.with_unknown_time())
                    ]
                )
            )
        for name, score in zip(trials, scores[1:], strict=True):
            rows[name][split] = f"{1000 * (score - scores[0]):+.1f}"
    print_table("left out (thousandths of MAP)", rows)


if __name__ == "__main__":
    main()
