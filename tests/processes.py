"""Running a program in a new Python process."""

import os
import subprocess
import sys


def start(code, cwd=None, **env):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | env,
        cwd=cwd,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, _ = process.communicate(timeout=150)
    assert process.returncode == 0
    return output.strip()


def run(code, cwd=None, **env):
    return finish(start(code, cwd, **env))
