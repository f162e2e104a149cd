"""The lazy table benchmark scans the requested number of files."""

from benchmarks import lazy_tables


def test_existing_directory_is_extended_to_the_requested_file_count(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_tables, "ROWS_PER_FILE", 10)
    existing_path = tmp_path / "000.parquet"
    existing_path.write_text("existing")
    paths = lazy_tables.write_missing_files(tmp_path, 3)
    assert paths == sorted(map(str, tmp_path.iterdir()))
    assert len(paths) == 3
    assert existing_path.read_text() == "existing"
