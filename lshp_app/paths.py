"""Location of the dashboard's resources: inside the installed package, or the checkout's root."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
RESOURCE_ROOT = (
    _PACKAGE_DIRECTORY / "bundle"
    if (_PACKAGE_DIRECTORY / "bundle").is_dir()
    else _PACKAGE_DIRECTORY.parent
)
