"""scripts/slurm, on a real Slurm of two nodes in a network namespace. Needs --long and root."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import ROOT, metrics, summary, wait_until

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={at}/munge.socket,cred_expire=5
StateSaveLocation={at}/state
SlurmdSpoolDir={at}/spool-%n
SlurmctldPidFile={at}/slurmctld.pid
SlurmdPidFile={at}/slurmd-%n.pid
SlurmctldLogFile={at}/slurmctld.log
SlurmdLogFile={at}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=1,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=one NodeAddr=127.0.0.1 Port=17001 CPUs=2
NodeName=two NodeAddr=127.0.0.1 Port=17002 CPUs=2
PartitionName=usual Nodes=one,two Default=YES PriorityTier=1 GraceTime=10
PartitionName=urgent Nodes=one,two PriorityTier=2
"""
# Name lookups for addresses want an interface beside loopback.
NETWORK = """ip link set lo up && ip link add near type veth peer name far &&
    ip address add 10.0.0.1/24 dev near && ip link set near up && echo && exec cat"""


@pytest.fixture(scope="module")
def slurm(request):
    """Runs a command where the cluster is, and returns its output."""
    if not request.config.getoption("--long"):
        pytest.skip("needs --long")
    if os.geteuid() != 0 or not shutil.which("slurmctld"):
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with tempfile.TemporaryDirectory() as at, contextlib.ExitStack() as stack:
        Path(at, "slurm.conf").write_text(
            CONFIG.format(at=at, host=socket.gethostname().split(".")[0])
        )
        env = {
            **os.environ,
            "SLURM_CONF": f"{at}/slurm.conf",
            "ROLLPACK": str(Path(sys.executable).with_name("rollpack")),
        }

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, env=env, **options))
            stack.callback(process.terminate)
            return process

        network = start(
            "unshare", "--net", "sh", "-c", NETWORK, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        network.stdout.readline()
        inside = ("nsenter", f"--target={network.pid}", "--net")

        def run(*command, cwd=None):
            done = subprocess.run(
                [*inside, *command], env=env, cwd=cwd, capture_output=True, text=True, check=False
            )
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        run("mungekey", f"--keyfile={at}/munge.key")
        files = (f"--{kind}-file={at}/munge.{kind}" for kind in ("key", "log", "pid", "seed"))
        start(*inside, "munged", "--foreground", "--force", f"--socket={at}/munge.socket", *files)
        wait_until(Path(at, "munge.socket").exists)
        start(*inside, "slurmctld", "-D")
        for node in ("one", "two"):
            start(*inside, "slurmd", "-D", "-N", node)
        wait_until(
            lambda: run("sinfo", "--noheader", "--partition=usual", "--format=%t %D") == "idle 2"
        )
        yield run
        run("scancel", "--user=root")
        wait_until(lambda: not run("squeue", "--noheader"))


def submit(slurm, run, *arguments):
    said = slurm(
        ROOT / "scripts/slurm",
        "cartpole",
        "actors.count=2",
        "--out",
        run,
        "--parsable",
        *arguments,
        cwd=Path(__file__).parents[1],
    )
    return said.splitlines()[-1]


def ended(slurm, job):
    wait_until(lambda: not slurm("squeue", "--noheader", f"--jobs={job}"), seconds=240)
    return slurm("scontrol", "--oneliner", "show", "job", job)


def test_a_job_trains_across_two_nodes_with_the_users_options(slurm, tmp_path):
    run = tmp_path / "my %j $(run) é"
    env = ("env.name=py:probe_envs:Counter", "run.steps=2e4")
    job = submit(
        slurm, run, *env, "--comment=two words", "--", "--nodelist=one", ":", "--nodelist=two"
    )
    learner, actors = ended(slurm, job).splitlines()
    assert summary(run)["status"] == "finished", (run / "slurm.log").read_text()
    assert summary(run)["eval_return"] == 6
    assert all(
        word in learner for word in ("JobState=COMPLETED", " NodeList=one", "Comment=two words")
    )
    assert all(word in actors for word in (" NodeList=two", "NumTasks=2"))
    assert (run / "keys/server.secret").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("preset", ["cartpole", "cartpole-dqn"])
def test_two_ranks_learn_cartpole(slurm, run, preset):
    said = slurm(
        ROOT / "scripts/slurm",
        *(preset, "learner.count=2", "--out", run, "--parsable"),
    )
    ended(slurm, said.splitlines()[-1])
    result = summary(run)
    assert result["status"] == "finished", (run / "slurm.log").read_text()
    assert len({rank["weights_checksum"] for rank in result["ranks"]}) == 1
    assert [rank["steps"] > 0 for rank in result["ranks"]] == [True, True]
    print(preset, result["eval_return"], result["ranks"])
    assert result["eval_return"] >= 475


@pytest.mark.parametrize(
    ("cause", "ranks"), [("time limit", 1), ("pre-emption", 1), ("time limit", 2)]
)
def test_a_job_that_must_stop_checkpoints_requeues_and_resumes(slurm, run, cause, ranks):
    job = submit(
        slurm,
        run,
        *(["learner.count=2", "actors.count=1"] if ranks == 2 else []),
        "run.steps=1e12",
        "run.seconds=50",
        "run.checkpoint_seconds=1000",
        "eval.episodes=1",
        "--time=10",
    )
    wait_until(lambda: any(line["steps"] for line in metrics(run)))
    if cause == "time limit":
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=1")
        wait_until(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job), pause=0.5)
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=10")
    else:
        slurm(
            "sbatch",
            "--partition=urgent",
            "--nodes=2",
            "--exclusive",
            "--output=/dev/null",
            "--wrap=true",
        )
    assert "Restarts=1" in ended(slurm, job), (run / "slurm.log").read_text()
    assert summary(run)["status"] == "finished"
    starts = [
        int(line.split()[-1])
        for line in (run / "logs/learner.log").read_text().splitlines()
        if "from step" in line
    ]
    assert starts[0] == 0
    assert starts[1] > 0


def test_a_submission_that_slurm_refuses_can_be_corrected(slurm, run):
    with pytest.raises(AssertionError, match="partition"):
        submit(slurm, run, "--partition=absent")
    ended(slurm, submit(slurm, run, "run.steps=1", "eval.episodes=1"))
    assert summary(run)["status"] == "finished"


def test_a_cancelled_job_checkpoints_and_stays_cancelled(slurm, run):
    job = submit(slurm, run, "run.steps=1e12")
    wait_until(lambda: any(line["steps"] for line in metrics(run)))
    slurm("scancel", job)
    assert "Restarts=0" in ended(slurm, job)
    assert summary(run)["status"] == "interrupted"


def test_a_job_whose_actors_cannot_work_fails(slurm, run):
    assert "JobState=FAILED" in ended(slurm, submit(slurm, run, "env.name=absent"))
    assert "unknown environment" in (run / "slurm.log").read_text()
