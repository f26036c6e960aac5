"""The supervisor leaves nothing running, however its child or its own process ends."""

import queue
import signal
import subprocess
import sys
import time

import psutil
import pytest

from stb_env import StbError
from stb_training.learners.process import OUTPUT_BYTES, Child, Worker, describe_exit

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")

# The daemon's parent exits at once, and it has neither the session nor the environment of ours.
LEAVES_A_DAEMON = """
import os, subprocess, sys, time
if os.fork() == 0:
    daemon = subprocess.Popen(["sleep", "300"], start_new_session=True, env={})
    print(daemon.pid, os.getppid(), "started", flush=True)
    os._exit(0)
os.wait()
time.sleep(float(sys.argv[1]))
"""
SUPERVISES = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
import sys, time
from stb_training.learners.process import Child
with Child([sys.executable, "-c", sys.argv[1], "300"]) as child:
    while "started" not in child.output:
        time.sleep(0.01)
    print(child.output, flush=True)
    child.wait()
"""


def started(output):
    return [int(word) for word in output.split()[:2]]


@posix_only
@pytest.mark.parametrize("seconds", [0, 300])
def test_nothing_outlives_a_child_that_ends_or_is_stopped(seconds):
    with Child([sys.executable, "-c", LEAVES_A_DAEMON, str(seconds)]) as child:
        while "started" not in child.output:
            time.sleep(0.01)
        assert child.wait(0 if seconds else None) == (None if seconds else 0)
    assert not any(map(psutil.pid_exists, started(child.output)))


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_the_supervising_process(name):
    words = [sys.executable, "-c", SUPERVISES, LEAVES_A_DAEMON]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as supervisor:
        left = list(map(psutil.Process, started(supervisor.stdout.readline())))
        supervisor.send_signal(getattr(signal, name))
        assert psutil.wait_procs(left, timeout=60)[1] == []


def test_only_the_end_of_the_output_is_kept():
    script = "import sys; print('x' * 3_000_000); sys.exit('the end')"
    with Child([sys.executable, "-c", script]) as child:
        assert describe_exit(child.wait()) == "exited with status 1"
    assert len(child.output) == OUTPUT_BYTES
    assert child.output.split()[-2:] == ["the", "end"]


@posix_only
def test_a_child_gets_its_variables_and_no_input():
    script = "import os, sys; print(os.environ['A'], repr(sys.stdin.read())); os.kill(0, 9)"
    with Child([sys.executable, "-c", script], {"A": "b"}) as child:
        assert describe_exit(child.wait()).startswith("was killed by signal 9")
    assert child.output.strip() == "b ''"


def test_a_missing_program_is_refused():
    with pytest.raises(StbError, match="no such program"):
        Child(["no-such-program"])


def test_a_worker_exchanges_messages_whatever_it_prints():
    def double(channel):
        print("not a message")
        channel.send(2 * channel.receive())
        sys.exit(3)

    with Worker(double) as worker:
        with pytest.raises(queue.Empty):
            worker.receive(0)
        worker.send("ab" * 100_000)
        assert worker.receive() == "ab" * 200_000
        with pytest.raises(EOFError):
            worker.receive()
        assert worker.stop() == 3
