import pytest

from sdfg.codegen import machine


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000", "a/cpu.max": "100000 100000"}, [3, 1]),
        ("3:cpu,cpuacct:/gone\n0::/", {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [1]),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_cpu_quotas(tmp_path, groups, files, quotas):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(machine.cpu_quotas(tmp_path)) == quotas


def test_the_setting_gives_the_number_of_threads(monkeypatch):
    monkeypatch.setenv("SDFG_NUM_THREADS", "5")
    assert machine.thread_count() == 5


@pytest.mark.parametrize("text", ["0", "-2", "many"])
def test_a_bad_setting_is_named(monkeypatch, text):
    monkeypatch.setenv("SDFG_NUM_THREADS", text)
    with pytest.raises(ValueError, match="SDFG_NUM_THREADS"):
        machine.thread_count()
