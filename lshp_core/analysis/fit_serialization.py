"""Serialization of a Hawkes fit."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.analysis.archive import Archive, ArchivePart, build_parquet_members, require_valid
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import VERDICTS, Evidence
from lshp_core.hawkes.parameters import Parameters, compute_link_keys

_LINK_EVIDENCE_DTYPES = {
    "verdict": int,
    "lift": float,
    "evidence": float,
    "next_count": int,
    "next_out_of": int,
    "next_rate": float,
    "usual_rate": float,
    "next_users": int,
    "source_users": int,
    "is_ordered": bool,
}
_HABIT_EVIDENCE_DTYPES = {
    "is_habit": bool,
    "lift": float,
    "evidence": float,
    "users": int,
    "repeats": int,
    "later_events": int,
}


def pack_fit(fit: Fit, with_evidence: bool = False) -> ArchivePart:
    """Serialize `fit`. Set `with_evidence` if the saved log cannot reproduce its evidence."""
    links = fit.weights.links.tocoo()
    intervals = (
        {} if fit.intervals is None else {"A_low": fit.intervals[0], "A_high": fit.intervals[1]}
    )
    tables = {
        "weights": {
            "events": fit.events_per_action,
            "mu": fit.weights.base,
            "B": fit.weights.habit,
            "base_events": fit.attributed.base,
            "habit_events": fit.attributed.habit,
        },
        "links": {
            "source": links.row,
            "target": links.col,
            "A": links.data,
            "events": fit.attributed.links.data,
            **intervals,
        },
        "gaps": {"gap": fit.gaps},
    }
    if with_evidence:
        link_evidence, habit_evidence, is_ordered = fit.evidence
        verdict = link_evidence["verdict"].cat.codes
        tables["link_evidence"] = dict(
            link_evidence.assign(verdict=verdict, is_ordered=is_ordered).items()
        )
        tables["habit_evidence"] = dict(habit_evidence.items())
    metadata = {
        "tuning_note": fit.tuning_note,
        "objective": fit.objective,
        "converged": fit.converged,
        "longest_days": fit.longest_days,
        "settings": asdict(fit.settings),
        "hyper": fit.hyper._asdict(),
    }
    return ArchivePart({"fit": metadata}, build_parquet_members(tables))


def unpack_fit(archive: Archive, log: EventLog) -> Fit:
    metadata = archive.manifest["fit"]
    # Format 1 stored the weights in the "actions" table.
    weights_table = "actions" if archive.manifest["version"] == 1 else "weights"
    by_action = archive.read_frame(weights_table).drop(columns="name", errors="ignore")
    links = archive.read_frame("links")
    n_actions = len(log.actions)
    require_valid(
        all(
            np.isfinite(table).all(axis=None) and (table >= 0).all(axis=None)
            for table in (by_action, links)
        ),
        "a weight is negative or not finite",
    )
    gaps = archive.read_frame("gaps")["gap"].to_numpy(float, copy=True)

    def build_parameters(base_column: str, link_column: str, habit_column: str) -> Parameters:
        matrix = sparse.csc_array(
            (np.array(links[link_column], float), (links["source"], links["target"])),
            shape=(n_actions, n_actions),
        )
        require_valid(
            np.array_equal(
                compute_link_keys(matrix),
                links["target"].astype(np.int64) * n_actions + links["source"],
            ),
            "its links are not unique and sorted by target and source",
        )
        return Parameters(
            np.array(by_action[base_column], float),
            matrix,
            np.array(by_action[habit_column], float),
        )

    require_valid(
        len(gaps) and len(by_action) == n_actions and (by_action["mu"] > 0).all(),
        "its fit lacks duality gaps, or a positive mu for every action",
    )
    return Fit(
        tuning_note=metadata["tuning_note"],
        objective=metadata["objective"],
        converged=metadata["converged"],
        longest_days=metadata["longest_days"],
        settings=metadata["settings"],
        hyper=metadata["hyper"],
        actions=log.actions,
        events=log.to_anonymous(),
        events_per_action=np.array(by_action["events"], np.int64),
        weights=build_parameters("mu", "A", "B"),
        attributed=build_parameters("base_events", "events", "habit_events"),
        gaps=gaps,
        intervals=links[["A_low", "A_high"]].to_numpy().T if "A_low" in links else None,
        full_evidence=_unpack_evidence(archive, len(links), n_actions),
    )


def _unpack_evidence(archive: Archive, n_links: int, n_actions: int) -> Evidence | None:
    if "link_evidence.parquet" not in archive.zip.namelist():
        return None
    links = archive.read_frame("link_evidence").astype(_LINK_EVIDENCE_DTYPES)[
        list(_LINK_EVIDENCE_DTYPES)
    ]
    habits = archive.read_frame("habit_evidence").astype(_HABIT_EVIDENCE_DTYPES)[
        list(_HABIT_EVIDENCE_DTYPES)
    ]
    require_valid(
        (len(links), len(habits)) == (n_links, n_actions),
        "its evidence tables do not have one row per link and action",
    )
    links["verdict"] = pd.Categorical.from_codes(links["verdict"], VERDICTS, ordered=True)
    is_ordered = links.pop("is_ordered").to_numpy()
    return Evidence(links, habits, is_ordered)
