"""The record of a truncation."""

import dataclasses

import pytest

from tenet import linalg
from tests.examples import diagonal


def test_a_selection_is_a_frozen_record():
    found = linalg.select_bond(diagonal([3, 2], [1]), max_bond=2)
    fields = {
        x.name: getattr(found, x.name) for x in dataclasses.fields(found)
    }
    assert linalg.BondSelection(**fields) == found and len(fields) == 9
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.scale = 2
