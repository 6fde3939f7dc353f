"""Formats, time units and vehicle classes of recordings, and their cache entries."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cosim
from cosim.errors import UserError
from cosim.io.clock import format_periods
from cosim.traffic import recording
from cosim.traffic.kde import KdeTrafficModel
from cosim.traffic.recording import SCHEMA, describe_recording, read_recording, write_recording
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
ENTERED = np.sort(np.random.default_rng(0).integers(7 * 3600, 9 * 3600, 60)).astype(float)
DATES = [dt.datetime(2024, 3, 5) + dt.timedelta(seconds=seconds) for seconds in ENTERED]


@pytest.fixture(scope="module")
def network():
    return cosim.Network.read(FIXTURES / "v1" / "fork.net.xml")


def write_table(path, entered=ENTERED, travel_time=12.0):
    table = pa.table({"edge": ["a"] * len(entered), "entered": entered, "travel_time": [travel_time] * len(entered)})
    if path.suffix == ".csv":
        table.to_pandas().to_csv(path, index=False)
    else:
        pq.write_table(table, path)
    return path


def read_columns(path, network):
    return [np.concatenate(column).tolist() for column in zip(*read_recording(path, network).batches, strict=True)]


def test_formats_1_and_2_open(network):
    assert not any(read_columns(FIXTURES / "v1" / "day.parquet", network)[3])
    assert read_columns(FIXTURES / "v2" / "day.parquet", network)[1:] == [[60, 90], [12, 300], [False, True]]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_another_vehicle_class_is_rejected(network, tmp_path, suffix):
    path = tmp_path / f"bus{suffix}"
    write_recording(path, [pq.read_table(FIXTURES / "v2" / "day.parquet").cast(SCHEMA)], {"vclass": "bus"})
    with pytest.raises(UserError, match="vehicle class bus"):
        read_recording(path, network)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "entered",
    [
        ENTERED,
        DATES,
        [date.time() for date in DATES],
        [f"{date:%H:%M:%S}" for date in DATES],
        [f"{date.isoformat()}+02:00" for date in DATES],
        [date.replace(tzinfo=dt.timezone(dt.timedelta(hours=-5))) for date in DATES],
    ],
)
def test_time_formats_give_the_same_seconds(network, tmp_path, suffix, entered):
    assert read_columns(write_table(tmp_path / f"day{suffix}", entered), network)[1] == ENTERED.tolist()


@pytest.mark.parametrize(
    "entered",
    [
        ENTERED / 86_400,
        ENTERED / 86_400 + 45_356,
        ENTERED / 3600,
        ENTERED * 1000,
        ENTERED * 1000 + 1.7e12,
        np.arange(60),
        ENTERED % 23,
        [f"{date:%d/%m/%Y %H:%M}" for date in DATES],
        ["2024-03-05T07:00Z", "2024-03-05T07:10"],
    ],
)
def test_entered_in_another_unit_is_rejected(network, tmp_path, entered):
    with pytest.raises(UserError, match="entered"):
        describe_recording(write_table(tmp_path / "day.csv", entered), network)


@pytest.mark.parametrize("travel_time", [12_000, 12 / 60, 12 / 3600])
def test_travel_time_in_another_unit_is_rejected(network, tmp_path, travel_time):
    with pytest.raises(UserError, match="travel_time"):
        describe_recording(write_table(tmp_path / "day.parquet", travel_time=travel_time), network)


def test_a_small_recording_with_durations_is_accepted(network, tmp_path):
    path = write_table(tmp_path / "day.parquet", [0, 5, 11.5], dt.timedelta(seconds=12))
    assert read_columns(path, network)[2] == [12, 12, 12]
    assert describe_recording(path, network).hours == "00:00-00:01"


def test_periods_may_cross_midnight():
    assert format_periods([23.9 * 3600, 24.1 * 3600, 7 * 3600]) == "07:00-07:01, 23:54-00:07"


def test_an_unclosed_quote_is_rejected(network, tmp_path):
    path = tmp_path / "day.csv"
    path.write_text('edge,entered,travel_time,note\na,0,12,"wet\na,50,13,\na,90,14,"dry"\n')
    with pytest.raises(UserError, match="line 2: an unclosed quote"):
        read_recording(path, network)


@pytest.mark.parametrize("read_entry", [describe_recording, KdeTrafficModel.open])
def test_recording_edited_after_its_checksum_is_not_cached(network, tmp_path, monkeypatch, read_entry):
    monkeypatch.setenv("COSIM_CACHE", str(tmp_path / "cache"))
    path = write_table(tmp_path / "day.parquet", [60, 90], 12.0)
    open_source = recording.open_source

    def edit_and_open(*arguments):
        write_table(path, [7200, 7230], 24.0)
        return open_source(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(recording, "open_source", edit_and_open)
        with pytest.raises(UserError, match=r"day\.parquet changed"):
            read_entry(path, network)
    write_table(path, [60, 90], 12.0)
    assert describe_recording(path, network).hours == "00:01-00:02"
    assert KdeTrafficModel.open(path, network).means(60)[network.index["a"]] == pytest.approx(12)
