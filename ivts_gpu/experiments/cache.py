"""The results of finished experiments on disk, from which an interrupted run resumes."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from ivts_gpu import __version__
from ivts_gpu.utils.files import atomic_write

ResultKey = tuple[str, str, str]  # the table, task and row in the report
Results = dict[ResultKey, dict[str, Any]]


class Experiment(NamedTuple):
    key: ResultKey
    cache_key_params: dict[str, Any]  # all that determines the result, with the data's checksum
    run: Callable[[], dict[str, Any]]


class ResultCache:
    """A JSON file for each experiment, named by the hash of its `cache_key_params`."""

    def __init__(self, output_directory: Path) -> None:
        self.directory = output_directory / "ivts-cells"
        if (
            not self.directory.is_dir()
            and output_directory.exists()
            and any(output_directory.iterdir())
        ):
            raise ValueError(f"{output_directory} holds other files; choose a new directory")
        self.directory.mkdir(parents=True, exist_ok=True)

    def load_or_run(self, experiment: Experiment) -> dict[str, Any]:
        """Return the cached result, or run `experiment` and cache its result and CPU seconds."""
        params = {"version": __version__, "table": experiment.key[0]} | experiment.cache_key_params
        digest = sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()[:24]
        path = self.directory / f"{digest}.json"
        with suppress(FileNotFoundError, ValueError, KeyError):  # absent or corrupt
            return json.loads(path.read_bytes())["result"]
        start = time.process_time()
        result = experiment.run() | {"seconds": time.process_time() - start}
        with atomic_write(path) as file:
            file.write(json.dumps({"recipe": params, "result": result}).encode())
        return result
