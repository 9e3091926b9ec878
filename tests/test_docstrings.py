"""Every public function and class has a `>>>` example, and all examples pass."""

import doctest

import numpy as np
import pandas as pd
import pytest
import torch

import ivts_gpu as iv

PUBLIC_NAMES = [(module, name) for module in (iv, iv.plots) for name in module.__all__]


@pytest.mark.parametrize(("module", "name"), PUBLIC_NAMES, ids=[name for _, name in PUBLIC_NAMES])
def test_docstring_has_examples_that_pass(module, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = getattr(module, name)
    assert ">>>" in (value.__doc__ or "")
    namespace = {"iv": iv, "np": np, "pd": pd, "torch": torch}  # the imports in docs/api.md
    namespace |= {public_name: getattr(iv, public_name) for public_name in iv.__all__}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(value, globs=namespace):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0
