"""End a process that has busy workers, and see what it leaves behind."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def leave_reading(how, delay=0):
    """The processes, shared memory and wrong exit code that reading_parent.py leaves."""
    command = [sys.executable, Path(__file__).with_name("reading_parent.py"), how]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as run:
        assert run.stdout.readline(), run.stderr.read()
        parent = psutil.Process(run.pid)
        children = parent.children(recursive=True)
        mapped = parent.memory_maps() if sys.platform == "linux" else []
        shared = [own.path for own in mapped if own.path.startswith("/dev/shm/")]
        print(file=run.stdin, flush=True)
        time.sleep(delay)
        if how == "interrupt":
            os.killpg(run.pid, signal.SIGINT)  # As a terminal does.
        elif how == "kill":
            run.kill()
        try:
            errors = run.communicate(timeout=30)[1]  # Until the last process closes the pipes.
            psutil.wait_procs(children, 0.2)
            left = [child for child in children if _runs(child)]
        finally:
            for process in [parent, *children]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    code = {"exit": 0, "interrupt": -signal.SIGINT, "kill": -signal.SIGKILL}[how]
    noisy = run.returncode != code or (how != "kill" and "leaked" in errors)
    return left + list(filter(os.path.exists, shared)) + [errors] * noisy


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
