"""`ivts info` reports the selected backend and the fallback reason."""

import pytest

from ivts_gpu.cli import main
from ivts_gpu.ops import native_backend


@pytest.mark.skipif(not native_backend.module, reason="the native module is not built")
def test_info_reports_instruction_set(capsys):
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert f"using {native_backend.module.get_instruction_set()}" in printed
    assert "threads) runs: native" in printed


def test_info_reports_fallback_reason(capsys, monkeypatch):
    monkeypatch.setattr(native_backend, "module", None)
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert "CPU kernels: not built" in printed
    assert "runs: torch, as the native module is not built" in printed
