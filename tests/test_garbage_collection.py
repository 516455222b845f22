import gc

import pytest

from armpy.garbage_collection import collector_paused


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_collector_is_left_as_it_was(is_enabled):
    gc.enable() if is_enabled else gc.disable()
    try:
        with pytest.raises(ImportError), collector_paused():
            raise ImportError
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_frozen_objects_stay_frozen():
    gc.freeze()
    try:
        with collector_paused():
            pass
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()
