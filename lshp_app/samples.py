"""The simulated sample logs bundled with the dashboard."""

from typing import NamedTuple

from lshp_app.paths import RESOURCE_ROOT
from lshp_app.server.uploads import Upload
from lshp_core.analysis.analysis import Analysis


class Sample(NamedTuple):
    title: str
    stem: str
    icon: str
    description: str

    def create_analysis(self) -> Analysis:
        """Open the sample as an upload, so that the stored analysis survives a package move."""
        paths = (
            RESOURCE_ROOT / "sample_data" / f"simulated_{self.stem}{suffix}"
            for suffix in (".csv.gz", ".labels.csv")
        )
        log, labels = (Upload(path.name, path.read_bytes()) for path in paths)
        return Analysis(log, name=f"{self.title} (simulated)", labels=labels)


SAMPLES = (
    Sample(
        "Phone shop",
        "phone_shop",
        ":material/smartphone:",
        "Simulated shoppers compare phones, and some of them buy.",
    ),
    Sample(
        "Online course",
        "online_course",
        ":material/school:",
        "Simulated learners watch videos, look back and drop out.",
    ),
)
