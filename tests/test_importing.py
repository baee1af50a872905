import gc
import sys

import pytest

from sparsekt.importing import import_quickly


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_off_during_an_import_and_then_as_it_was(tmp_path, monkeypatch, enabled):
    (tmp_path / "watching.py").write_text("import gc\ncollecting = gc.isenabled()")
    monkeypatch.syspath_prepend(tmp_path)
    gc.unfreeze()  # a server's test may have left objects frozen
    (gc.enable if enabled else gc.disable)()
    try:
        assert not import_quickly("watching").collecting
        with pytest.raises(ImportError):
            import_quickly("no_such_module")
        assert (gc.isenabled(), gc.get_freeze_count()) == (enabled, 0)
    finally:
        gc.enable()
        sys.modules.pop("watching", None)
