import pytest
from factories import make_frame, make_zip

from lshp_core import read_log


def test_directory_and_glob_are_read_as_one_log(tmp_path):
    for part in "ab":
        (tmp_path / f"{part}.csv").write_text(f"user,action,time\nu,{part},1709270760\n")
    assert len(read_log(tmp_path)) == len(read_log(tmp_path / "*.csv")) == 2


def write_rows(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*filter(None, [header]), *rows]))


def test_hive_partitions_become_columns_for_directory_glob_and_zip(tmp_path):
    members = {f"day=1/action={name}/0.csv": "user,time\nu,1709270760" for name in ("a%2Fb", "c")}
    for name, text in members.items():
        write_rows(tmp_path / name, text, [])
    for source in (tmp_path, tmp_path / "**" / "*.csv", tmp_path / "**", make_zip(members)):
        log = read_log(source)
        assert list(log.actions) == ["a/b", "c"] and len(log) == 2


@pytest.mark.parametrize("n_parts", [1, 24])
def test_larger_user_table_is_not_selected_as_log(tmp_path, n_parts):
    for part in range(n_parts):
        write_rows(tmp_path / f"{part}.csv", "user,action,time", ["u,a,1709270760"] * 100)
    write_rows(
        tmp_path / "users.csv", "user,name,created_at", [f"u{n},N,1709270760" for n in range(120)]
    )
    assert len(read_log(tmp_path)) == 100 * n_parts


def test_header_of_first_file_applies_to_headerless_files(tmp_path):
    for part in range(3):
        write_rows(
            tmp_path / f"{part}.csv",
            "action,user,time" if part == 0 else "",
            ["a,u,1709270760"] * (5 + part),
        )
    log = read_log(tmp_path)
    assert (len(log), list(log.actions)) == (18, ["a"])


def test_files_with_different_categories_retain_their_values(tmp_path):
    parts = [make_frame([(user, action, 0), (user, "same", 1)]) for user, action in ("ua", "vb")]
    for number, part in enumerate(parts):
        part.astype({"user": "category", "action": "category"}).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    events = read_log(tmp_path).to_frame()
    assert events[["user", "action"]].sum(axis=1).tolist() == ["ua", "usame", "vb", "vsame"]
