import os

import pytest

from armpy.backend import processor_share

V1 = {"cpu.cfs_quota_us": "250000\n", "cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("group", "root", "kind", "files", "expected"),
    [
        ("0::/", "/", "cgroup2", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", "/", "cgroup2", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", "/", "cgroup2", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", "/", "cgroup2", {"cpu.max": "1600000 100000\n"}, 8),
        ("0::/", "/", "cgroup2", {"cpu.max": "1 0\n"}, 8),
        ("0::/a/b", "/", "cgroup2", {"a/b/cpu.max": "5 1", "a/cpu.max": "3 1"}, 3),
        ("0::/a", "/", "cgroup2", {"a/cpu.max": "5 1", "b/cpu.max": "3 1"}, 5),
        ("4:cpu,cpuacct:/docker/x", "/docker/x", "cgroup", V1, 3),
        ("4:cpu:/", "/docker/x", "cgroup", V1, 3),
        ("4:cpu:/", "/", "cgroup", V1 | {"cpu.cfs_quota_us": "-1\n"}, 8),
        ("4:cpuset:/", "/", "cgroup", V1, 8),
        ("nonsense", "/", "cgroup", V1, 8),
    ],
)
def test_the_share_keeps_to_a_quota(monkeypatch, tmp_path, group, root, kind, files, expected):
    mount = tmp_path / "mount"
    for name, text in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(text)
    (tmp_path / "cgroup").write_text(f"9:name=systemd:/\n{group}\n")
    (tmp_path / "mountinfo").write_text(f"37 36 0:33 {root} {mount} rw shared:9 - {kind} none rw\n")
    monkeypatch.setattr(processor_share, "_PROCESS", tmp_path)
    monkeypatch.setattr(processor_share, "_limit", None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert processor_share.processor_share() == expected
