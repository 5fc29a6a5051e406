import gzip

import pytest

from lshp_app.paths import RESOURCE_ROOT
from lshp_core import attributes
from sample_data.make_samples import SAMPLES, SEED, to_csv_bytes

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", SAMPLES)
def test_committed_samples_match_generator_output(name):
    events, labels = SAMPLES[name](SEED)
    stem = RESOURCE_ROOT / "sample_data" / f"simulated_{name}"
    assert gzip.decompress(stem.with_suffix(".csv.gz").read_bytes()) == to_csv_bytes(events)
    assert stem.with_suffix(".labels.csv").read_bytes() == to_csv_bytes(labels)


def test_shop_sample_has_expected_actions_and_attributes(shop):
    users, actions = attributes(shop)
    assert len(shop.actions) > 200 and "Purchase" in shop.actions
    assert list(users) == ["device", "persona", "bought", "newsletter"] and list(actions) == [
        "category"
    ]
