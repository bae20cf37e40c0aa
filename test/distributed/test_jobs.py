"""Real jobs on this machine. Starting one takes a second, so each checks many things: see rank_checks.py."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import rank_checks
from numpy.testing import assert_array_equal

import tracejit as tj
import tracejit.distributed as dist
import tracejit.functional as F
from tracejit.distributed.launcher import _MPI_SETTINGS


def mpirun(*command, folder):
    environment = os.environ | {f"OMPI_MCA_{name}": value for name, value in _MPI_SETTINGS.items()}
    command = ["mpirun", "--allow-run-as-root", "-n", "2", *command]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


def test_one_process_needs_no_job():
    assert (dist.get_rank(), dist.get_world_size(), dist.is_distributed()) == (0, 1, False)
    rank_checks.check_values()
    with pytest.raises(ValueError, match="no rank 1 in a job of 1"):
        dist.new_group([0, 1])
    with pytest.raises(ValueError, match="only mpirun and launcher can make a job"):
        dist.init_process_group("localhost", 0, 2, 0, 0)
    with pytest.raises(ValueError, match="start the program with mpirun"):
        dist.launcher(print, n_gpus=1, world_size=2)()
    with pytest.raises(ValueError, match="target must be Split"):
        dist.parallel_cast([1.0], dist.BROADCAST, [dist.PARTIAL] * 2)


def test_two_ranks():
    assert [result.tolist() for result in dist.launcher(rank_checks.on_two_ranks, 2)()] == [[0, 2], [1, 2]]


def test_groups_and_a_mesh_of_four_ranks():
    results = dist.launcher(rank_checks.on_four_ranks, 4)()
    _, grid, whole, targets = results[0]
    for case, target in enumerate(targets):
        shares = np.array([result[0][case] for result in results])[grid]
        assert_array_equal(rank_checks.whole_of(shares, target), whole, f"case {case}")


@pytest.mark.stand_in
def test_gpus_go_through_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("TJ_TEST_NCCL_FOLDER", str(tmp_path))
    for for_gpu, for_host in dist.launcher(rank_checks.on_gpus, 2, device_type="gpu")():
        assert for_gpu > 50
        assert for_host == 0


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "rank 1 of 2 was killed by SIGKILL"),
        (
            lambda: F.distributed.broadcast(np.ones(3)),
            r"(?s)rank 1 of 2 raised:.*jobs\.py:\d+: broadcast: another rank",
        ),
    ],
    ids=["killed", "raises"],
)
def test_a_failure_ends_the_job(fail, message):
    @dist.launcher(n_gpus=2)
    def worker():
        fail() if dist.get_rank() == 1 else F.distributed.broadcast(np.ones(2))
        dist.group_barrier()

    with pytest.raises(dist.WorkerError, match=message):
        worker()


def test_a_rank_that_leaves_early_ends_the_job(monkeypatch):
    monkeypatch.setenv("TRACEJIT_COLLECTIVE_TIMEOUT", "0.2")
    with pytest.raises(dist.WorkerError, match="rank 0 of 2 waited too long"):
        dist.launcher(lambda: dist.get_rank() or dist.group_barrier(), 2)()


SCRIPT = """
    import sys
    import tracejit as tj
    import tracejit.distributed as dist

    @tj.custom_op(outputs=lambda x: x)
    def double(x):
        return 2 * x

    @tj.trace(capture_as_const=True)
    def total(x):
        return tj.functional.distributed.all_reduce_sum(x) + 1

    @dist.launcher(n_gpus=2)
    def main():
        result = total(double([dist.get_rank() + 1.0])).item()
        if dist.get_rank() == 0:
            total.dump("total.tj")
        return result

    print(main(), flush=True)
    if "fail" in sys.argv:
        dist.group_barrier()
        assert dist.get_rank() == 0, "rank 1 gives up"
        dist.group_barrier()
"""


def test_a_script_under_the_launcher_and_mpirun_and_its_file_under_tj_run(tmp_path):
    (tmp_path / "script.py").write_text(textwrap.dedent(SCRIPT))
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "[7.0, 7.0]\n"

    job = mpirun(sys.executable, "script.py", "fail", folder=tmp_path)
    assert job.stdout.count("[7.0]") == 2
    assert job.returncode != 0
    assert "rank 1 gives up" in job.stderr

    np.save(tmp_path / "x.npy", np.float32([20]))
    job = mpirun(Path(tj.__file__).parent / "bin/tj-run", "total.tj", "-i", "x.npy", folder=tmp_path)
    assert (job.returncode, job.stdout.count("41")) == (0, 2), job
