"""Write the two simulated sample logs and their labels: `python -m sample_data.make_samples`.

The generators are agent-based and independent of LSHP and of every baseline, so the samples favour
no model.
"""

import csv
import gzip
import io
from pathlib import Path

from sample_data import online_course, phone_shop
from sample_data.simulated_user import Row

SAMPLES = {
    "phone_shop": phone_shop.simulate_shoppers,
    "online_course": online_course.simulate_learners,
}
SEED = 2018


def to_csv_bytes(rows: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def main() -> None:
    output_directory = Path(__file__).parent
    for name, simulate in SAMPLES.items():
        events, labels = simulate(SEED)
        (output_directory / f"simulated_{name}.csv.gz").write_bytes(
            gzip.compress(to_csv_bytes(events), mtime=0)
        )
        (output_directory / f"simulated_{name}.labels.csv").write_bytes(to_csv_bytes(labels))


if __name__ == "__main__":
    main()
