"""Every feature through the library, in one process for each log."""

import ctypes
import gc
import os
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa

import lshp_core as lshp
from benchmarks.common import IS_SMOKE_RUN
from benchmarks.meter import Cost, Meter
from benchmarks.wide.logs import Shape, get_labels_path, write_simulated_log
from lshp_core.analysis.storage import SavedAnalysis
from lshp_core.evaluation.model_registry import get_model_specs
from lshp_core.evaluation.settings import CompareSettings
from lshp_core.evaluation.sweep import sweep_hyperparameters
from lshp_core.export.report import render_report
from lshp_core.export.slides import build_slides
from lshp_core.export.workbook import build_sheets, build_workbook
from lshp_core.hawkes.estimators import HawkesModel
from lshp_core.runtime.progress import Progress

Feature = Callable[[Progress], object]


class Session:
    """Cached objects, as in an analyst's notebook. Features run after those that they depend on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.saved = path.with_suffix(".lshp")

    @cached_property
    def log(self) -> lshp.EventLog:
        return lshp.read_log(self.path, labels=get_labels_path(self.path))

    @cached_property
    def model(self) -> HawkesModel:
        return lshp.LSHP().fit(self.log)

    @cached_property
    def plus(self) -> lshp.LSHPPlus:
        return lshp.LSHPPlus().fit(self.log)

    @cached_property
    def vectors(self) -> lshp.UserVectors:
        return lshp.UserVectors(self.log)

    @cached_property
    def comparison(self) -> lshp.Comparison:
        return lshp.Comparison(self.log, CompareSettings(choose_split(len(self.log.users))))

    @cached_property
    def analysis(self) -> lshp.Analysis:
        return lshp.Analysis(
            SavedAnalysis(self.log, self.model.fit_), name="Simulated", goal="page 1"
        )

    def evaluate_model(self, name: str, progress: Progress) -> None:
        self.comparison.run({name: get_model_specs()[name]}, progress)
        if error := self.comparison.results[name].error:
            raise lshp.InputError(error)

    def compare_groups(self, progress: Progress) -> object:
        sides = lshp.by_users(self.log, range(0, len(self.log.users), 2))
        return lshp.compare_links(self.log, self.model.fit_, sides, progress)

    def run_label_experiment(self, progress: Progress) -> object:
        labels = lshp.binary_labels(lshp.attributes(self.log)[0], ["bought"])
        return lshp.run_experiment(self.vectors, labels, fewest_events=1, progress=progress)

    def list_features(self) -> dict[str, Feature]:
        return {
            "read": lambda _: lshp.describe(self.log),
            "fit": lambda progress: lshp.LSHP(30, 0.01, 1).fit(self.log, progress),
            "auto": lambda _: self.model,
            "verdicts": lambda _: self.model.links(),
            "explain a user": lambda _: self.model.explain(self.log, "u0"),
            "explain everyone": lambda _: self.model.user_shares(self.log),
            "diagnose": lambda progress: lshp.diagnose(self.log, self.model.fit_, progress),
            "sweep": lambda progress: sweep_hyperparameters(self.log, self.model.fit_, progress),
            "groups": self.compare_groups,
            "intervals": lambda progress: self.model.add_intervals(self.log, progress),
            "LSHP forecasts": lambda progress: self.model.predict(self.log, progress),
            "train LSHP+": lambda _: self.plus,
            "LSHP+ explains a user": lambda _: self.plus.explain(self.log, "u0"),
            "LSHP+ forecasts": lambda progress: self.plus.predict(self.log, progress),
            "funnel": lambda _: lshp.funnel(self.analysis),
            "flow": lambda _: lshp.flow(self.analysis),
            "retention": lambda _: lshp.retention(self.analysis),
            "changes": lambda _: lshp.changes(self.analysis),
            "drivers": lambda _: lshp.drivers(self.analysis),
            "credit": lambda _: lshp.credit(self.analysis),
            "goal's chances": lambda _: lshp.goal_chances(self.analysis),
            "compare: split": lambda _: self.comparison,
            **{
                f"compare: {name}": partial(self.evaluate_model, name) for name in get_model_specs()
            },
            "compare: tables": lambda _: self.comparison.tables(),
            "PV-DM": lambda progress: self.vectors.features("pv-dm", progress),
            "map": lambda progress: lshp.UserMap(self.vectors).layout(progress),
            "AUC table": self.run_label_experiment,
            "report": lambda _: render_report(self.analysis),
            "slides": lambda _: build_slides(self.analysis),
            "workbook": lambda progress: build_workbook(build_sheets(self.analysis), progress),
            "segment": lambda _: self.analysis.edit(segment="did page 10").fit,
            "save": lambda _: lshp.save(self.saved, self.log, self.model.fit_),
            "open": lambda _: lshp.load(self.saved),
        }


def choose_split(n_users: int) -> str:
    return "user" if n_users > 1 else "time"


def measure_cost(feature: Feature, timeout: float) -> Cost:
    # Release freed memory to the OS, or reusing it would hide this feature's allocations.
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    meter = Meter(os.getpid())

    def check_timeout(*_: object) -> None:
        if time.perf_counter() - meter.start > timeout:
            raise lshp.Cancelled

    try:
        feature(check_timeout)
    except lshp.Cancelled:
        return meter.read("STOPPED")
    except lshp.InputError as error:
        return meter.read(f"refused: {error}")
    return meter.read()


_sessions: dict[Path, Session] = {}


def _measure_feature(path: Path, name: str, timeout: float) -> Cost:
    return measure_cost(_sessions.setdefault(path, Session(path)).list_features()[name], timeout)


def measure_features(
    path: Path, _: Shape, is_selected: Callable[[str], object], timeout: float
) -> Iterator[tuple[str, Cost]]:
    warmup_path = write_simulated_log(Shape(300, 12, 12, 4), path.with_name("toy.csv"))
    with get_context("spawn").Pool(1) as worker:
        for name in filter(is_selected, Session(path).list_features()):
            # Load the kernels. JAX recompiles for every log, so its time includes compilation.
            if not IS_SMOKE_RUN and name not in (
                "compare: rtpp",
                "compare: narm",
                "compare: sasrec",
            ):
                worker.apply(_measure_feature, (warmup_path, name, 600))
            yield name, worker.apply(_measure_feature, (path, name, timeout))
