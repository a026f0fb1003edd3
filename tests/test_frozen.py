import json

import pytest

from tests import frozen


@pytest.mark.parametrize(
    "part", [frozen.prompts, frozen.method_advantages, pytest.param(frozen.starter_ids, marks=pytest.mark.model)]
)
def test_behaviour_is_as_recorded(part):
    assert part() == json.loads(frozen.FILE.read_text(encoding="utf-8"))[part.__name__]
