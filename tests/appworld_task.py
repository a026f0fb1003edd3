"""Writes one task in AppWorld's layout into the current folder. AppWorld's own Python runs this."""

import json
from pathlib import Path

from appworld.apps import get_all_apps
from appworld.collections.api_docs import ApiDocCollection
from appworld.collections.models import ModelCollection

TASK, GOAL = "0000001_1", "Pin my note about groceries in Simple Note."
PERSON = {"first_name": "Test", "last_name": "User", "email": "user@example.com", "phone_number": "5550100000"}
CHECKS = ("groceries is pinned", "gardening is not")
COUNTS = ("num_apps", "num_apis", "num_api_calls", "num_solution_code_lines", "num_compiled_solution_code_lines")
EVALUATION = f"""
def evaluate(test, models, **others):
    pinned = {{note.title: note.pinned for note in models.end.simple_note.Note.all()}}
    with test({CHECKS[0]!r}):
        test.case(pinned["Groceries"], "==", True)
    with test({CHECKS[1]!r}):
        test.case(pinned["Gardening"], "==", False)
"""

data = Path("data").resolve()
folder = data / "tasks" / TASK
for each in (data / "base_dbs", data / "datasets", folder / "dbs", folder / "ground_truth"):
    each.mkdir(parents=True)

(docs_folder := data / "api_docs" / "standard").mkdir(parents=True)
for app, docs in ApiDocCollection.build().items():
    marked = {name: dict(doc, canary_string="") for name, doc in docs.items()}
    (docs_folder / f"{app}.json").write_text(json.dumps(marked))

apps = get_all_apps(skip_admin=False)
models = ModelCollection.load(str(data / "base_dbs"), load_apps=apps, create_db=True)
models.admin.MainUser.create_save(**PERSON, birthday="1990-01-01", sex="female")
supervisor = models.supervisor.Supervisor.create_save(**PERSON, birthday="1990-01-01", sex="female")
models.supervisor.Task.create_save(supervisor_id=supervisor.id, instruction=GOAL)
models.supervisor.AccountPassword.create_save(
    supervisor_id=supervisor.id, account_name="simple_note", password="secret"
)
account = {name: PERSON[name] for name in ("first_name", "last_name", "email")}
user = models.simple_note.User.create_save(**account, password="secret", verified=True)
for title in ("Groceries", "Gardening"):
    models.simple_note.Note.create_save(user_id=user.id, title=title, content="To do.", pinned=False)

for app in apps:  # A task's databases are its changes to the base ones.
    (folder / "dbs" / f"{app}.jsonl").touch()
specs = {"instruction": GOAL, "supervisor": PERSON, "datetime": "2023-05-18T12:00:00", "db_version": "0.1.0"}
(folder / "specs.json").write_text(json.dumps(specs))
truth = {
    "metadata": {"mode": "minimal", "difficulty": 1} | dict.fromkeys(COUNTS, 1),
    "public_data": {},
    "private_data": {},
    "answer": None,
    "test_data": [{"requirement": check, "label": "no_op_fail"} for check in CHECKS],
}
for name, value in truth.items():
    (folder / "ground_truth" / f"{name}.json").write_text(json.dumps(value))
(folder / "ground_truth" / "evaluation.py").write_text(EVALUATION)
for split in ("train", "dev", "test_normal"):
    (data / "datasets" / f"{split}.txt").write_text(TASK)
