import fcntl
import functools
import subprocess
from pathlib import Path

import pytest

SOURCE_DIRECTORY = Path(__file__).parent
BUILD_DIRECTORY = SOURCE_DIRECTORY.parents[1] / "build" / "emulated"


@functools.cache
def build_program(program):
    BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with open(BUILD_DIRECTORY / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest-xdist's workers share the directory
        subprocess.run(
            ["cmake", "-S", SOURCE_DIRECTORY, "-B", BUILD_DIRECTORY, "-GNinja"], check=True
        )
        subprocess.run(["cmake", "--build", BUILD_DIRECTORY, "--target", program], check=True)
    return BUILD_DIRECTORY / program


@pytest.fixture
def run_program():
    def run(program, *arguments, text=""):
        # Older ThreadSanitizers cannot start where addresses are randomised widely.
        command = ["setarch", "-R", build_program(program), *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=600)

    return run
