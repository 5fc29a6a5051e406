"""Next-action prediction with a trained LSHP+."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.plus import gating_network
from lshp_core.plus.count_tables import Statistics
from lshp_core.plus.experts import EXPERTS, ExpertContext
from lshp_core.plus.gating_network import PERFORMANCE_WINDOW, ExpertOutputs
from lshp_core.plus.reason_labels import POPULAR, REASONS_WITH_SOURCE
from lshp_core.plus.reranking import FirstStageOutput, rerank_candidates
from lshp_core.prediction.mlp import Network
from lshp_core.prediction.protocol import Mixture, MixturePredictor
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.temporal_features import compute_temporal_features

BLOCK_SIZE = 2048


class Stages(NamedTuple):
    """The networks that combine the experts. They are independent of the count tables."""

    names: list[str]  # expert ids
    gate: Network
    reranker: Network | None = None  # the second stage, once it is trained

    def apply_gate(self, stage_output: FirstStageOutput) -> Mixture:
        """Return the first-stage mixture, with the experts weighted by the gate."""
        outputs = stage_output.outputs
        weights = gating_network.compute_mixture_weights(
            self.gate, stage_output.gate_features, outputs.is_active
        )
        return outputs.mixture._replace(weights=weights * outputs.mixture.weights)


@dataclass(eq=False)
class PlusPredictor(MixturePredictor):
    stages: Stages
    statistics: Statistics
    users: pd.Index  # the training users

    def __post_init__(self) -> None:
        self.background = self.statistics.popularity
        reasons = [*(str(EXPERTS[name].reason) for name in self.stages.names), POPULAR]
        self.reasons = [
            f"{reason} {{}}" if reason in REASONS_WITH_SOURCE else reason for reason in reasons
        ]
        self.summary = (
            f"{len(reasons)} memories; nothing to tune; learnt from {len(self.users):,} users"
        )

    def exclude_user(self, user_log: EventLog) -> PlusPredictor:
        """Subtract the counts of the one user in `user_log`, so that no event explains itself."""
        is_known = user_log.users[0] in self.users
        return (
            replace(self, statistics=self.statistics.exclude_user(user_log)) if is_known else self
        )

    def compute_mixture(self, queries: Queries) -> Mixture:
        past_cases = _get_recent_cases(queries)
        (names, _, reranker) = self.stages
        likelihoods = np.vstack(
            [
                ExpertOutputs.from_context(
                    ExpertContext(self.statistics, block.queries), names
                ).compute_likelihoods(self.background, block)
                for block in map(past_cases.get_block, past_cases.queries.split_blocks(BLOCK_SIZE))
            ]
        )
        outputs = ExpertOutputs.from_context(ExpertContext(self.statistics, queries), names)
        gate_features = gating_network.compute_gate_features(
            outputs,
            gating_network.compute_recent_performance(likelihoods, past_cases, queries),
            compute_temporal_features(queries),
            queries,
        )
        stage_output = FirstStageOutput(self.statistics, queries, outputs, gate_features)
        mixture = self.stages.apply_gate(stage_output)
        return rerank_candidates(reranker, stage_output, mixture) if reranker else mixture


def _get_recent_cases(queries: Queries) -> Cases:
    """Return the first event at each of the last PERFORMANCE_WINDOW timestamps of each query."""
    timestamp_starts = queries.log.later_timestamp_starts
    first, stop = (
        np.searchsorted(timestamp_starts, events) for events in (queries.start, queries.stop)
    )
    indices = stop[:, None] - np.arange(1, PERFORMANCE_WINDOW + 1)
    events = timestamp_starts[np.unique(indices[indices >= first[:, None]])]
    return Cases(Queries.from_next_events(queries.log, events), np.arange(len(events) + 1), events)
