import pytest

from armpy import InvalidLayerError, layers


def test_ragged_values_are_refused():
    with pytest.raises(InvalidLayerError, match="must be an array"):
        layers.ConstantDescriptor.of([[1], [1, 2]])
