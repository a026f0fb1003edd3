"""The file of rows that gives a tool class its tasks."""

import json

import pytest

from agents.errors import UserError
from agents.worlds import task_source
from tests.test_tool_classes import COUNTER


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.jsonl", '{"prompt": "Hi.", "target": 4, "label": "007", "code": "01", "tags": [1, 2], "size": 2.5}'),
        ("rows.csv", 'prompt,target,label,code,tags,size\nHi.,4,007,01,"[1, 2]",2.5'),
        ("rows.csv", "\ufeffPrompt;Target;Label;code;tags;size\r\nHi.;4.0;007;01;[1, 2];2,5\r\n"),
    ],
)
def test_a_table_of_tasks_gives_what_json_does(written, rows, name, text):
    world = task_source(written(COUNTER), rows(text, name)).open("row1")
    row = {"prompt": "Hi.", "code": "01", "tags": [1, 2], "size": 2.5, "label": "007"}
    assert (world.opening, world.step("show()").observation) == ("Hi.\nReach 4.", repr(row))


@pytest.mark.parametrize(
    ("text", "target", "size"),
    [("target;size\n1.000;1.200,5", 1000, 1200.5), ("target;size\n4;1.250\n5;0.5", 4, 1.25)],
)
def test_points_in_a_file_with_semicolons_are_read_as_its_other_numbers_say(written, rows, text, target, size):
    world = task_source(written(COUNTER), rows(text, "rows.csv")).open("row1")
    assert world.opening == f"Reach {target}."
    assert f"'size': {size}" in world.step("show()").observation


def test_a_bad_row_is_named(written, rows):
    for text, message in (
        ("target\n4\nfour", "line 3 has 'four' as its target"),
        ("x,target\na,4\nTotal,4", "row of totals"),
        ("target,x\n4,1\n,2", "has no target"),
    ):
        with pytest.raises(UserError, match=message):
            task_source(written(COUNTER), rows(text, "rows.csv"))


def test_rows_are_held_out_by_their_column_or_by_their_content(written, rows):
    prompt = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "Please: "}]
    source = task_source(
        written(COUNTER), rows(json.dumps([{"target": 1 + n % 20, "prompt": prompt} for n in range(40)]))
    )
    goals = [{source.open(task).task.goal for task in source.task_ids(split)} for split in ("train", "valid", "test")]
    assert list(map(len, goals)) == [16, 2, 2] and len(set.union(*goals)) == 20
    assert source.size(source.default_split) == 40
    assert (source.open("row1").wording.system_message, source.open("row1").opening) == (
        "Be exact.",
        "Please: Reach 1.",
    )
    named = task_source(written(COUNTER), rows("target,split\n1,test\n2,train\n3,Validation", "rows.csv"))
    assert [list(named.task_ids(split)) for split in (named.default_split, "valid")] == [["row1"], ["row3"]]
