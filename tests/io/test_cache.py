"""The cache under concurrent use, failures, interrupts and deletion."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cosim
from cosim.io import cache, files


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """The directory of each build so far, in an empty cache."""
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "cache"))
    return []


def get_cached_file(builds, after_write=lambda: None):
    def build_entry(directory):
        builds.append(directory)
        (directory / "file").write_text("complete")
        after_write()

    return cache.get_or_build("kind", "key", build_entry) / "file"


def delete_cache():
    shutil.rmtree(cache.get_cache_directory())


def test_concurrent_callers_build_once(builds):
    with ThreadPoolExecutor() as pool:
        contents = list(pool.map(lambda _: get_cached_file(builds, lambda: time.sleep(0.2)).read_text(), range(4)))
    assert contents == ["complete"] * 4
    assert len(builds) == 1


def test_failed_or_truncated_entry_is_rebuilt(builds):
    with pytest.raises(ZeroDivisionError):
        get_cached_file(builds, lambda: 1 / 0)
    get_cached_file(builds).write_text("co")
    assert get_cached_file(builds).read_text() == "complete"
    assert len(builds) == 3


def test_interrupted_build_leaves_no_entry(builds):
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get_cached_file(builds, raise_interrupt)
    assert not builds[0].exists()


@pytest.mark.parametrize("next_step", ["none", "write", "recreate directory", "fail"])
def test_build_is_repeated_at_the_final_path_if_the_cache_is_deleted(builds, next_step):
    def delete_during_first_build():
        if len(builds) > 1:
            return
        delete_cache()
        if next_step == "write":
            (builds[0] / "second").write_text("")
        elif next_step == "recreate directory":
            with files.write_atomically(builds[0] / "second") as path:
                path.write_text("")
        elif next_step == "fail":
            raise cosim.RunError("a subprocess could not write its output")

    path = get_cached_file(builds, delete_during_first_build)
    assert path.read_text() == "complete"
    assert builds == [path.parent, path.parent]


def test_load_is_repeated_if_the_cache_is_deleted(builds):
    def build_entry(directory):
        builds.append(directory)
        (directory / "file").write_text("complete")

    def load_file(directory):
        if len(builds) == 1:
            delete_cache()
        return (directory / "file").read_text()

    assert cache.load_entry("kind", "key", build_entry, load_file) == "complete"
    with pytest.raises(ZeroDivisionError):  # an error that no deletion caused
        cache.load_entry("kind", "key", build_entry, lambda _: 1 / 0)
    assert len(builds) == 2


def test_continual_deletion_ends_in_an_error(builds):
    with pytest.raises(cosim.UserError, match="deleted 5 times"):
        get_cached_file(builds, delete_cache)


def test_unwritable_cache_names_the_variable(builds, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    with pytest.raises(cosim.UserError, match="COSIM_CACHE"):
        get_cached_file(builds)
