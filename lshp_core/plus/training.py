"""Training of LSHP+. Both stages learn from out-of-fold expert outputs, with folds of users."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.plus import gating_network
from lshp_core.plus.count_tables import Statistics, StatisticsBuilder
from lshp_core.plus.experts import GATED_EXPERTS, ExpertContext
from lshp_core.plus.gating_network import ExpertOutputs
from lshp_core.plus.predictor import BLOCK_SIZE, PlusPredictor, Stages
from lshp_core.plus.reranking import (
    FirstStageOutput,
    RerankerExamples,
    build_reranker_examples,
    train_reranker,
)
from lshp_core.prediction.hazard import FOLD_COUNT, MAX_TRAINING_EVENTS, assign_user_folds
from lshp_core.prediction.mlp import average_networks
from lshp_core.prediction.queries import Cases
from lshp_core.prediction.temporal_features import compute_temporal_features
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

_GATE_QUERIES = 60_000
_RERANKER_QUERIES = 80_000
_RERANKER_COUNT = 2


def create_statistics_builder(log: EventLog, seed: int) -> StatisticsBuilder:
    sample = log.sample_log(MAX_TRAINING_EVENTS, seed)
    sample.check_learnable()
    return StatisticsBuilder(sample)


def train_plus(log: EventLog, seed: int = 0, progress: Progress = ignore_progress) -> PlusPredictor:
    builder = create_statistics_builder(log, seed)
    first_stage = train_first_stage(builder, seed, scale_progress(progress, 0, 0.3))
    stages = train_second_stage(first_stage, builder, seed, scale_progress(progress, 0.3, 1))
    return PlusPredictor(stages, builder.build_statistics(), builder.log.users)


def train_first_stage(
    builder: StatisticsBuilder,
    seed: int = 0,
    progress: Progress = ignore_progress,
    names: Sequence[str] = GATED_EXPERTS,
) -> Stages:
    """Train the gate. The resulting mixture can predict without the second stage."""
    log = builder.log
    names = list(names)
    rng = np.random.default_rng(seed)
    examples = _map_out_of_fold(
        partial(_build_gate_examples, names=names, seed=seed),
        builder,
        assign_user_folds(log, rng),
        _sample_cases(log, _GATE_QUERIES, rng),
        scale_progress(progress, 0, 0.55, "Consulting the memories"),
    )
    features, is_active, likelihoods = (np.vstack(arrays) for arrays in zip(*examples, strict=True))
    del examples
    gate = gating_network.train_gate(
        features, is_active, likelihoods, seed, scale_progress(progress, 0.55, 1)
    )
    return Stages(names, gate)


def train_second_stage(
    first_stage: Stages,
    builder: StatisticsBuilder,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Stages:
    """Train the reranker. `builder` and `seed` must be those of the first stage."""

    def build_block_examples(statistics: Statistics, cases: Cases) -> list[RerankerExamples]:
        rng = np.random.default_rng([seed, int(cases.events[0])])
        return [
            build_reranker_examples(
                stage_output, first_stage.apply_gate(stage_output), cases, query_mask, rng
            )
            for stage_output, query_mask in _iter_query_variants(
                statistics, cases, first_stage.names, rng
            )
        ]

    parts = _map_out_of_fold(
        build_block_examples,
        builder,
        assign_user_folds(builder.log, np.random.default_rng(seed)),
        _sample_cases(builder.log, _RERANKER_QUERIES, np.random.default_rng(seed + 1)),
        scale_progress(progress, 0, 0.5, "Describing the best candidates"),
    )
    examples = RerankerExamples.from_parts([variant for part in parts for variant in part])
    del parts
    nets = run_in_parallel(
        lambda k: train_reranker(examples, seed + k, scale_progress(progress, 0.5, 1)),
        range(_RERANKER_COUNT),
    )
    return first_stage._replace(reranker=average_networks(nets))


def _sample_cases(log: EventLog, max_queries: int, rng: np.random.Generator) -> Cases:
    cases = Cases.from_mask(log, log.has_history)
    return cases.select_queries(cases.sample_query_runs(max_queries, rng))


def _map_out_of_fold[Result](
    function: Callable[[Statistics, Cases], Result],
    builder: StatisticsBuilder,
    folds: IntArray,
    cases: Cases,
    progress: Progress,
) -> list[Result]:
    """Apply `function` to blocks of `cases`, with statistics from the other folds' users."""

    def map_fold(fold: int) -> list[Result]:
        fold_cases = cases.select_queries(folds[cases.queries.users] == fold)
        if not len(fold_cases):
            return []
        statistics = builder.build_statistics((folds != fold)[builder.log.user_codes])
        return run_in_parallel(
            lambda block: function(statistics, fold_cases.get_block(block)),
            fold_cases.queries.split_blocks(BLOCK_SIZE),
            scale_progress(progress, fold / FOLD_COUNT, (fold + 1) / FOLD_COUNT),
        )

    # Folds run sequentially, since each one's statistics are nearly as large as the full log's.
    return [result for fold in range(FOLD_COUNT) for result in map_fold(fold)]


def _iter_query_variants(
    statistics: Statistics, cases: Cases, names: list[str], rng: np.random.Generator
) -> Iterator[tuple[FirstStageOutput, BoolArray]]:
    """Yield the first stage's output and a training mask for three variants of the queries.

    They match the uses of the model: next time known, next time unknown, and after an idle period.
    """
    timed_queries = cases.queries
    context = ExpertContext(statistics, timed_queries)
    temporal_features = compute_temporal_features(timed_queries)
    outputs = ExpertOutputs.from_context(context, names)
    performance = gating_network.compute_recent_performance(
        outputs.compute_likelihoods(statistics.popularity, cases), cases, timed_queries
    )
    # Simulate a forecast at a random time in the pause, when the session is known to have closed.
    close_times = timed_queries.last_time + timed_queries.log.session_gap
    forecast_times = close_times + (
        rng.random(len(timed_queries)) * (timed_queries.now - close_times)
    ).astype(np.int64)
    idle_queries = replace(
        timed_queries,
        now=np.where(
            timed_queries.is_session_closed,
            np.minimum(forecast_times, timed_queries.now),
            timed_queries.now,
        ),
        time_known=False,
    )
    all_queries = np.ones(len(timed_queries), np.bool_)
    is_idle = timed_queries.is_session_closed & (rng.random(len(timed_queries)) < 0.5)
    for queries, query_mask in (
        (timed_queries, all_queries),
        (timed_queries.with_unknown_time(), all_queries),
        (idle_queries, is_idle),
    ):
        variant_outputs = (
            outputs
            if queries is timed_queries
            else ExpertOutputs.from_context(context.with_query_times(queries), names)
        )
        yield (
            FirstStageOutput(
                statistics,
                queries,
                variant_outputs,
                gating_network.compute_gate_features(
                    variant_outputs, performance, temporal_features, queries
                ),
            ),
            query_mask,
        )


def _build_gate_examples(
    statistics: Statistics, cases: Cases, names: list[str], seed: int
) -> tuple[FloatArray, BoolArray, FloatArray]:
    rng = np.random.default_rng(seed)
    examples = []
    # Subsample tied events, so that one large basket does not outweigh many single events.
    is_sampled = rng.random(len(cases)) * np.diff(cases.offsets)[cases.query_of_case] < 4
    for (_, _, outputs, gate_features), query_mask in _iter_query_variants(
        statistics, cases, names, rng
    ):
        is_selected = is_sampled & query_mask[cases.query_of_case]
        rows = cases.query_of_case[is_selected]
        likelihoods = outputs.compute_likelihoods(statistics.popularity, cases)
        examples.append((gate_features[rows], outputs.is_active[rows], likelihoods[is_selected]))
    features, is_active, likelihoods = (np.vstack(arrays) for arrays in zip(*examples, strict=True))
    return features, is_active, likelihoods
