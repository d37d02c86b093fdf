"""The kernel's files are imitated in a temporary folder."""

import types

import pytest

from garage_lite.core import ConfigError, resources
from garage_lite.replay_buffer.memory import check_fits

V2 = "30 24 0:26 / {}/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = (
    "35 25 0:31 {root} {{0}}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "36 25 0:32 {root} {{0}}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "37 25 0:33 {root} {{0}}/memory rw - cgroup cgroup rw,memory\n"
    "38 25 0:34 / {{0}}/v2 rw - cgroup2 cgroup2 rw"
)


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """The cores and the bytes on a machine with 16 and 9,000."""
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=9000))

    def measure(groups, mounts, files):
        for name, text in {"cgroup": groups, "mountinfo": mounts.format(tmp_path), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return resources.count_cores(), resources.total_memory()

    return measure


@pytest.mark.parametrize("tightest", ["", "slurm/", "slurm/job:1/", "slurm/job:1/step/"])
def test_the_tightest_limit_on_the_path_holds(limits, tightest):
    files = {
        "v2/slurm/memory.max": 8000,
        "v2/slurm/cpu.max": "800000 100000",
        "v2/slurm/job:1/step/memory.max": "max",
        "v2/slurm/job:1/step/cpu.max": "max 100000",
        "v2/slurm/other/memory.max": 1,
        f"v2/{tightest}memory.max": 2000,
        f"v2/{tightest}cpu.max": "125000 50000",
    }
    assert limits("0::/slurm/job:1/step", V2, files) == (3, 2000)


@pytest.mark.parametrize(("root", "above"), [("/", ""), ("/docker/abc", "/docker/abc")])
def test_version_1_on_a_host_and_in_a_container(limits, root, above):
    groups = f"5:memory:{above}/a/b\n4:cpu,cpuacct:{above}/c/d\n3:cpuset:/e\n0::/"
    files = {
        "memory/a/memory.limit_in_bytes": 3000,
        "memory/a/b/memory.limit_in_bytes": 9223372036854771712,
        "cpu/c/cpu.cfs_quota_us": 20000,
        "cpu/c/cpu.cfs_period_us": 100000,
        "cpu/c/d/cpu.cfs_quota_us": -1,
        "cpu/c/d/cpu.cfs_period_us": 100000,
    }
    assert limits(groups, V1.format(root=root), files) == (1, 3000)


@pytest.mark.parametrize(
    "files", [{}, {"v2/cpu.max": ""}, {"v2/cpu.max": "6400000 100000", "v2/memory.max": 10**6}]
)
def test_without_a_tighter_limit_the_machine_counts(limits, files):
    assert limits("0::/", V2, files) == (16, 9000)


def test_a_system_without_cgroups(limits):
    assert (resources.count_cores(), resources.total_memory()) == (16, 9000)


def test_a_replay_buffer_must_fit_the_limit(limits):
    limits("0::/job/step", V2, {"v2/job/memory.max": 2000})
    check_fits(2000, 20)
    with pytest.raises(ConfigError, match="well under 20"):
        check_fits(4000, 40)
