"""`setup.py` on a minimal CMake project: a rebuild uses the current sources and tools."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

MODULE = f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
# Like `check_language(CUDA)`, this keeps the first result of its search in the cache.
CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.24)
project(example LANGUAGES NONE)
set(COMPILER "$ENV{{EXAMPLE_COMPILER}}" CACHE STRING "")
file(WRITE ${{CMAKE_LIBRARY_OUTPUT_DIRECTORY}}/{MODULE} "${{COMPILER}}")
"""


@pytest.fixture(autouse=True)
def _create_project(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[1] / "setup.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("IVTS_REQUIRE_NATIVE", raising=False)
    monkeypatch.delenv("IVTS_BUILD_DIR", raising=False)
    Path("CMakeLists.txt").write_text(CMAKE_LISTS)
    Path("pyproject.toml").write_text('[project]\nname = "example"\nversion = "1"')
    Path("ivts_gpu").mkdir()
    Path("ivts_gpu/__init__.py").touch()


def run_setup(*arguments, **environment):
    subprocess.run(
        [sys.executable, "setup.py", *arguments], env=os.environ | environment, check=True
    )


def build_wheel():
    run_setup("bdist_wheel")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        return {Path(name).name for name in wheel.namelist() if name.startswith("ivts_gpu/")}


def test_wheel_omits_the_files_of_a_previous_build():
    Path("ivts_gpu/removed.py").touch()
    assert build_wheel() == {"__init__.py", "removed.py", MODULE}
    Path("ivts_gpu/removed.py").unlink()
    Path("CMakeLists.txt").write_text("syntax error")
    assert build_wheel() == {"__init__.py"}


def test_in_place_build_reflects_the_current_tools():
    module = Path("ivts_gpu", MODULE)
    for compiler in ("NOTFOUND", "nvcc"):
        run_setup("build_ext", "--inplace", IVTS_BUILD_DIR="build", EXAMPLE_COMPILER=compiler)
        assert module.read_text() == compiler
    Path("CMakeLists.txt").write_text("syntax error")
    run_setup("build_ext", "--inplace", IVTS_BUILD_DIR="build")
    assert not module.exists()
