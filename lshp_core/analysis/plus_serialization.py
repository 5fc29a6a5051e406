"""Serialization of a fitted LSHP+ as plain arrays, whose paths are part of the file format."""

import io
from typing import Any

import numpy as np
import pandas as pd

from lshp_core.analysis.archive import Archive, ArchivePart, build_parquet_members, require_valid
from lshp_core.numerics.csr import CsrMatrix
from lshp_core.plus.count_tables import (
    CATEGORY_TABLE,
    MAX_ATTRIBUTES,
    TABLE_KEY_FUNCTIONS,
    Statistics,
)
from lshp_core.plus.estimator import LSHPPlus, PlusFit
from lshp_core.plus.experts import GATED_EXPERTS
from lshp_core.plus.predictor import PlusPredictor, Stages
from lshp_core.plus.window_kernels import EventStream
from lshp_core.prediction.calibration import ProbabilityCalibrator
from lshp_core.prediction.ensemble import Ensemble
from lshp_core.prediction.horizon_hazard import BIN_EDGES, HorizonHazardModel
from lshp_core.prediction.mlp import Network
from lshp_core.prediction.transition_counts import TransitionCounts

_ARRAYS_MEMBER = "plus.npz"


def pack_plus(model: LSHPPlus) -> ArchivePart:
    predictor, calibrator, return_model, actions, longest_days, n_users = model.fit_
    named_arrays = {
        **_pack_statistics("statistics", predictor.statistics),
        **_pack_network("gate", predictor.stages.gate),
        "claims/weights": calibrator.weights,
        "returns/slots": return_model.ensemble.slots,
        "returns/span": return_model.ensemble.span,
    }
    if predictor.stages.reranker:
        named_arrays |= _pack_network("reranker/0", predictor.stages.reranker)
    for index, network in enumerate(return_model.ensemble.nets):
        named_arrays |= _pack_network(f"returns/nets/{index}", network)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **named_arrays)
    metadata = {"seed": model.seed, "memories": predictor.stages.names, "users": n_users}
    tables = {"plus_actions": {"name": actions}, "plus_users": {"name": predictor.users}}
    return ArchivePart(
        {"plus": metadata | {"longest_days": longest_days}},
        build_parquet_members(tables) | {_ARRAYS_MEMBER: buffer.getvalue()},
    )


def _pack_network(path: str, network: Network) -> dict[str, Any]:
    return {
        f"{path}/centre": network.centre,
        f"{path}/scale": network.scale,
        f"{path}/hidden": network.hidden,
        f"{path}/output": network.output,
    }


def _pack_statistics(path: str, statistics: Statistics) -> dict[str, Any]:
    arrays = {
        f"{path}/popularity": statistics.popularity,
        f"{path}/stickiness": statistics.stickiness,
        f"{path}/stream/times": statistics.stream.times,
        f"{path}/stream/actions": statistics.stream.actions,
        f"{path}/categories": statistics.categories,
    }
    for table_id, transitions in statistics.tables.items():
        table_path = f"{path}/tables/{table_id}"
        arrays[f"{table_path}/keys"] = transitions.keys
        arrays[f"{table_path}/table/offsets"] = transitions.table.offsets
        arrays[f"{table_path}/table/indices"] = transitions.table.indices
        arrays[f"{table_path}/table/values"] = transitions.table.values
    return arrays


def unpack_plus(archive: Archive) -> LSHPPlus:
    """Deserialize LSHP+, validating every index and shape, because kernels do not check bounds."""
    metadata = archive.manifest["plus"]
    actions, users = (
        pd.Index(archive.read_frame(name)["name"].rename(None), dtype=str)
        for name in ("plus_actions", "plus_users")
    )
    require_valid(set(metadata["memories"]) <= set(GATED_EXPERTS), "its LSHP+ has unknown experts")
    require_valid(actions.is_unique, "its LSHP+ has duplicate actions")
    reader = _ArrayReader(
        np.load(io.BytesIO(archive.zip.read(_ARRAYS_MEMBER)), allow_pickle=False), len(actions)
    )
    expert_names = list(metadata["memories"])
    stages = Stages(
        expert_names,
        reader.read_network("gate", len(expert_names) + 1),
        *reader.read_networks("reranker", 1)[:1],
    )
    predictor = PlusPredictor(stages, reader.read_statistics("statistics"), users)
    calibrator = ProbabilityCalibrator(reader.read_array("claims/weights", "f", 3))
    ensemble = reader.read_ensemble("returns")
    if archive.manifest["version"] == 2:
        ensemble = ensemble._replace(nets=list(map(_append_unused_input, ensemble.nets)))
    return_model = HorizonHazardModel(ensemble)
    fit = PlusFit(
        predictor, calibrator, return_model, actions, metadata["longest_days"], metadata["users"]
    )
    return LSHPPlus.from_fit(fit, metadata["seed"])


def _append_unused_input(network: Network) -> Network:
    """Give zero weight to the last input, whether the session is open, which format 2 lacks."""
    return network._replace(
        centre=np.pad(network.centre, (0, 1)),
        scale=np.pad(network.scale, (0, 1), constant_values=1),
        hidden=np.insert(network.hidden, -1, 0, axis=0),
    )


class _ArrayReader:
    def __init__(self, arrays: Any, n_actions: int) -> None:
        self._arrays = arrays
        self._n_actions = n_actions

    def read_array(self, path: str, kinds: str, *shape: int | None) -> Any:
        """Return the finite array at `path`, validating its dtype against `kinds`, and its shape.

        None in `shape` matches any length.
        """
        array = self._arrays[path]
        has_expected_shape = array.ndim == len(shape) and all(
            expected_size in (None, size)
            for expected_size, size in zip(shape, array.shape, strict=True)
        )
        require_valid(
            has_expected_shape and array.dtype.kind in kinds and np.isfinite(array).all(),
            f"{path} has an invalid shape, dtype or value",
        )
        return array

    def read_action_codes(self, path: str, length: int) -> Any:
        codes = self.read_array(path, "iu", length)
        require_valid(((codes >= 0) & (codes < self._n_actions)).all(), f"{path} is out of range")
        return codes

    def read_network(self, path: str, n_outputs: int) -> Network:
        centre = self.read_array(f"{path}/centre", "f", None)
        hidden = self.read_array(f"{path}/hidden", "f", len(centre) + 1, None)
        output = self.read_array(f"{path}/output", "f", hidden.shape[1] + 1, n_outputs)
        return Network(centre, self.read_array(f"{path}/scale", "f", len(centre)), hidden, output)

    def read_networks(self, path: str, n_outputs: int) -> list[Network]:
        network_count = sum(
            name.startswith(path) and name.endswith("/centre") for name in self._arrays
        )
        return [self.read_network(f"{path}/{index}", n_outputs) for index in range(network_count)]

    def read_transition_counts(self, path: str) -> TransitionCounts:
        keys = self.read_array(f"{path}/keys", "i", None)
        offsets = self.read_array(f"{path}/table/offsets", "u", len(keys) + 1)
        is_sorted = (keys[1:] > keys[:-1]).all() and (offsets[1:] >= offsets[:-1]).all()
        require_valid(is_sorted, f"{path} has unsorted keys or offsets")
        entry_count = int(offsets[-1])
        indices = self.read_action_codes(f"{path}/table/indices", entry_count)
        values = self.read_array(f"{path}/table/values", "f", entry_count)
        return TransitionCounts(keys, CsrMatrix(offsets, indices, values))

    def read_statistics(self, path: str) -> Statistics:
        times = self.read_array(f"{path}/stream/times", "i", None)
        categories = self.read_array(f"{path}/categories", "i", self._n_actions, None)
        require_valid(
            len(times) > 0 and categories.shape[1] <= MAX_ATTRIBUTES,
            f"{path} has no events, or over {MAX_ATTRIBUTES} attributes",
        )
        return Statistics(
            self.read_array(f"{path}/popularity", "f", self._n_actions),
            self.read_array(f"{path}/stickiness", "f", self._n_actions),
            {
                name: self.read_transition_counts(f"{path}/tables/{name}")
                for name in (*TABLE_KEY_FUNCTIONS, CATEGORY_TABLE)
            },
            EventStream(times, self.read_action_codes(f"{path}/stream/actions", len(times))),
            categories,
        )

    def read_ensemble(self, path: str) -> Ensemble:
        networks = self.read_networks(f"{path}/nets", len(BIN_EDGES) - 1)
        slots = self.read_array(f"{path}/slots", "i", self._n_actions)
        require_valid(
            bool(networks) and slots.max() < len(slots),
            f"{path} has no network, or a slot out of range",
        )
        return Ensemble(networks, slots, self.read_array(f"{path}/span", "i", 2))
