"""At size, memory and disk limits, work succeeds or fails with an accurate error."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest
from commands import ROOT
from factories import START

from lshp_core import LSHP, Analysis, InputError, load, properties, read_log
from lshp_core.export.workbook import build_workbook
from lshp_core.reading import table
from lshp_core.runtime import resource_limits
from lshp_core.runtime.files import check_output

on_linux = pytest.mark.skipif(not psutil.LINUX, reason="needs Linux's limits and devices")
ROWS = b"".join(b"u,a,%d,x\n" % (1709270760 + row_count) for row_count in range(400))
HEADER = b"user,action,time,note\n"


def run_with_memory_limit(*arguments):
    """Run `lshp` in a subprocess whose address space is limited to 3.5 GB."""
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (3_500_000_000,) * 2);"
        "from lshp_app.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/app/memory.max": "max",
                "pod/memory.max": "300000000",
                "pod/memory.current": "250000000",
                "pod/memory.stat": "anon 150000000\nactive_file 30000000\ninactive_file 70000000",
            },
        ),
        (
            "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n1:name=systemd:/",
            {
                "memory/memory.limit_in_bytes": "300000000",
                "memory/memory.usage_in_bytes": "250000000",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100000000",
            },
        ),
    ],
)
def test_available_memory_respects_cgroup_limits(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resource_limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resource_limits, "CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    assert resource_limits.get_available_memory() == 150_000_000


@on_linux
@pytest.mark.slow
def test_fit_that_exceeds_available_memory_is_rejected(tmp_path):
    times = START + pd.to_timedelta(np.arange(30_000), "ms")
    pd.DataFrame({"user": "u", "action": np.arange(30_000), "time": times}).to_csv(
        tmp_path / "dense.csv", index=False
    )
    completed = run_with_memory_limit("fit", tmp_path / "dense.csv")
    assert completed.returncode == 1 and "Traceback" not in completed.stderr
    assert (
        "Fitting 449,985,000 pairs" in completed.stderr
        and "5.4 GB more of memory" in completed.stderr
    )


@pytest.mark.parametrize("is_nested", [False, True])
def test_parquet_size_limit_applies_to_decoded_text(is_nested):
    row_count = 100_000
    data = io.BytesIO()
    text = pa.DictionaryArray.from_arrays(np.zeros(row_count, np.int32), ["x" * 100_000])
    note = pa.StructArray.from_arrays([text], ["body"]) if is_nested else text
    rows = pa.table(
        {
            "user": np.ones(row_count),
            "action": np.ones(row_count),
            "time": np.arange(row_count),
            "note": note,
        }
    )
    pyarrow.parquet.write_table(rows, data, store_schema=False)
    with pytest.raises(InputError, match=r"unpacks to 10\.0 GB, and the limit is 4 GB"):
        read_log(data.getvalue())


def test_row_limit_is_checked_before_parsing(monkeypatch):
    monkeypatch.setattr("lshp_core.reading.formats.delimited.MAX_EVENTS", 399)
    monkeypatch.setattr(table, "MAX_EVENTS", 399)
    monkeypatch.delattr(pyarrow.csv, "read_csv")
    with pytest.raises(InputError, match="about 400 rows, and the limit is 399"):
        read_log(gzip.compress(HEADER + ROWS))


def test_memory_error_is_not_converted_to_input_error(monkeypatch):
    def raise_memory_error(*_, **__):
        raise pa.ArrowMemoryError("malloc failed")

    monkeypatch.setattr(pyarrow.csv, "read_csv", raise_memory_error)
    monkeypatch.setattr(pyarrow.parquet, "ParquetFile", raise_memory_error)
    for data in (HEADER + ROWS, b"PAR1"):
        with pytest.raises(MemoryError):
            read_log(data)


@pytest.mark.parametrize("quote", [b"", b'"'])
@pytest.mark.parametrize("rows_above", [0, 400])
def test_long_cell_is_read_and_oversized_row_is_rejected(quote, rows_above):
    def build_csv(size):
        row = b"v,b,1709280760,%b\n" % (quote + b"y" * size + quote)
        return HEADER + (ROWS if rows_above else b"") + row + ROWS

    for size in (200_000, 1_000_000):
        assert properties(read_log(build_csv(size)))["note"].str.len().max() == size
    with pytest.raises(InputError, match=r"a row of 9\.0 MB, and the limit is 4 MB"):
        read_log(build_csv(9_000_000))


@pytest.mark.parametrize("copies", [30, 1500])
def test_unclosed_quote_is_reported_at_any_file_size(copies):
    with pytest.raises(InputError, match="quote that is"):
        read_log(HEADER + b'v,b,1709280760,"open\n' + ROWS * copies)


@on_linux
@pytest.mark.parametrize(
    ("path", "cause"), [("{}/" + "n" * 300 + ".csv", "name too long"), ("/proc/a.csv", "written")]
)
def test_unwritable_output_is_rejected_before_reading(path, cause, tmp_path):
    path = tmp_path / path.format(tmp_path)
    with pytest.raises(InputError, match=cause):
        check_output(path)
    with pytest.raises(InputError, match=cause):
        Analysis(tmp_path / "not yet read.csv").save(path.with_suffix(".lshp"))
    assert not list(tmp_path.iterdir())


@on_linux
def test_os_error_on_input_is_not_reported_as_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot be opened: File name too long"):
        read_log(tmp_path / ("n" * 300 + ".csv"))


def test_input_with_overlong_name_is_rejected():
    with pytest.raises(InputError, match=r"too long|no file"):
        read_log("n" * 300 + ".csv")


@on_linux
@pytest.mark.parametrize("rows", [10, 5000])
def test_full_disk_during_workbook_export_is_reported_and_cleaned_up(rows, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (2000, before[1]))
    try:
        with pytest.raises(InputError, match="temporary files cannot be written: File too large"):
            build_workbook({"Table": pd.DataFrame({"n": range(rows)})})
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


def test_check_output_validates_temporary_directory_for_workbooks(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    check_output(tmp_path / "out.csv")
    with pytest.raises(InputError, match="temporary files cannot be written"):
        check_output(tmp_path / "out.xlsx", formats=[".xlsx"])


def test_extreme_auto_hyperparameters_round_trip():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "user": np.repeat(np.arange(100), 20),
            "action": np.tile(np.arange(20) % 5, 100),
            "time": START + pd.to_timedelta(rng.integers(1, 4, 2000).cumsum(), "ns"),
        }
    )
    analysis = Analysis(frame)
    loaded = load(analysis.to_bytes())
    assert loaded.fit.hyper == analysis.fit.hyper and loaded.fit.hyper.beta_m > 1e9
    assert LSHP(*loaded.fit.hyper).fit(loaded.log).objective_ == pytest.approx(loaded.fit.objective)
