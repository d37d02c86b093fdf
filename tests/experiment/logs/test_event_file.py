import struct

import numpy as np
import pytest

from garage_lite.core._dowel import dowel
from garage_lite.experiment.logs._tensorboardx import Event, SessionLog
from tests.experiment.logs.helpers import read_csv, write


def read_events(folder):
    for path in sorted(folder.glob("*tfevents*")):
        rest = path.read_bytes()
        while rest:
            (size,) = struct.unpack_from("<Q", rest)
            yield Event.FromString(rest[12 : 12 + size])
            rest = rest[16 + size :]


def shown(folder, tag):
    """The (step, value) pairs that are left once restarts have purged the later steps."""
    points = []
    for event in read_events(folder):
        if event.session_log.status == SessionLog.START:
            points = [point for point in points if point[0] < event.step]
        points += [(event.step, value) for value in event.summary.value if value.tag == tag]
    return points


def scalars(folder, tag):
    return [(step, value.simple_value) for step, value in shown(folder, tag)]


def test_resuming_doubles_and_loses_no_step(open_log, tmp_path):
    log = open_log()
    write(log, 10, {"a": 1})
    position = log.position()
    write(log, 20, {"a": 2})
    write(log, 30, {"a": 3})
    log.close()
    write(open_log(position), np.int64(20), {"a": np.array([2.5])})
    assert scalars(tmp_path, "a") == [(10, 1), (20, 2.5)]


def test_starting_afresh_hides_the_earlier_run(open_log, tmp_path):
    log = open_log()
    write(log, 10, {"a": 1})
    log.close()
    write(open_log(), 5, {"a": 2})
    assert scalars(tmp_path, "a") == [(5, 2)]


def test_histograms_go_to_tensorboard_and_not_to_the_table(open_log, tmp_path):
    write(open_log(), 7, {"a": 1, "h": dowel.Histogram([[1, 1], [4, np.nan]])})
    [(step, value)] = shown(tmp_path, "h")
    histogram = value.histo
    assert (step, histogram.min, histogram.max, histogram.num) == (7, 1, 4, 3)
    assert (histogram.sum, histogram.sum_squares) == (6, 18)
    assert (histogram.bucket[0], histogram.bucket[-1], histogram.bucket_limit[-1]) == (2, 1, 4)
    assert read_csv(tmp_path) == [["a"], ["1"]]


@pytest.mark.parametrize(
    ("samples", "counts"), [([], []), ([np.inf], []), ([2, 2], [2]), ([1, 1 + 3e-16], [2])]
)
def test_degenerate_histograms(open_log, tmp_path, samples, counts):
    write(open_log(), 1, {"h": dowel.Histogram(samples)})
    assert [sum(value.histo.bucket) for _, value in shown(tmp_path, "h")] == counts


@pytest.mark.tf
def test_tensorflow_accepts_the_records_and_their_checksums(open_log, tmp_path):
    from tensorflow.python.summary.summary_iterator import summary_iterator

    write(open_log(), 3, {"a": 0.5, "text": "no scalar"})
    [path] = tmp_path.glob("*tfevents*")
    first, *_, last = summary_iterator(str(path))
    assert first.file_version == "brain.Event:2"
    assert (last.step, [(v.tag, v.simple_value) for v in last.summary.value]) == (3, [("a", 0.5)])
