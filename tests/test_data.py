"""Getting the official files, from a server on loopback."""

import io
import json
import os
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet
import pytest

from agents.errors import UserError
from agents.training.presets import load_settings
from agents.training.run import Run
from agents.training.settings import Settings
from agents.worlds import task_source
from playground.workspace import Workspace, archives
from playground.workspace.datasets import DATASETS, Datasets
from tests.conftest import data_folder
from tests.helpers import app_setup

QUESTION = json.dumps({"question": "Which?", "cop": 1} | {f"op{x}": x for x in "abcd"})


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def files_of(folder, prefix=""):
    return {
        prefix + file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


def as_on_the_hub(official):
    """Return HotpotQA's official records as a parquet file in the layout of hotpotqa/hotpot_qa."""

    def columns(pairs, first, second):
        return {first: [pair[0] for pair in pairs], second: [pair[1] for pair in pairs]}

    records = [
        {
            "id": record["_id"],
            **{name: record[name] for name in ("question", "answer", "type", "level")},
            "supporting_facts": columns(record["supporting_facts"], "title", "sent_id"),
            "context": columns(record["context"], "title", "sentences"),
        }
        for record in official
    ]
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), buffer)
    return buffer.getvalue()


def serve(served):
    """Serves a dict of names and bodies. A pair is a body with the length to claim for it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (body := served.get(self.path[1:])) is None:
                self.send_error(404)
                return
            body, length = body if isinstance(body, tuple) else (body, len(body))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    server = serve(served := {})
    monkeypatch.setenv("AGILE_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
    yield served
    server.shutdown()
    server.server_close()


@pytest.fixture
def datasets(tmp_path):
    return Datasets(tmp_path / "data")


def nothing_left(tmp_path):
    return not [file for file in (tmp_path / "data").rglob("*") if file.suffix != ".lock"]


@pytest.mark.parametrize("world", ["alfworld", "productqa", "hotpotqa", "medmcqa"])
def test_a_download_needs_no_data_flag_afterwards(cli, mirror, games, question_files, world):
    if world == "alfworld":
        body = zipped(files_of(games["move_to"]))
    elif world == "hotpotqa":
        (official,) = files_of(question_files[world]).values()
        body = as_on_the_hub(json.loads(official))
    else:
        body = zipped(files_of(question_files[world], "repository-0123/data/") | {"repository-0123/run.py": "code"})
    mirror[DATASETS[world].file] = body
    done = cli("data", "download", world)
    assert "Downloading: " in done.stderr
    assert cli("eval", "--world", world, "--policy", "expert", "--limit", 2, "--json")["success"] == 1
    assert [name for name, folder in cli("data", "list", "--json").items() if folder] == [world]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (None, "404"),
        ((zipped({"dev.json": QUESTION})[:50], 9999), "Cannot download"),
        (zipped({"dev.json": QUESTION})[:50], "damaged or cut short"),
        (b"\n<!DOCTYPE html><p>Too many people have downloaded this", "a web page"),
        (zipped({"dev.json": QUESTION, "../dev.json": ""}), "outside its own folder"),
        (zipped({"/dev.json": QUESTION}), "outside its own folder"),
        (zipped({"C:\\dev.json": QUESTION}), "outside its own folder"),
        (zipped({"a/dev.json": QUESTION, "b/dev.json": QUESTION}), "two copies"),
        (zipped({"notes.txt": ""}), "has no dev.json"),
        (zipped({"dev.json": '{"question": "Which?"}'}), "medmcqa.zip/dev.json.*layout"),
    ],
    ids=range(10),
)
def test_a_bad_download_is_named_leaves_nothing_and_can_be_tried_again(datasets, mirror, tmp_path, body, message):
    mirror["medmcqa.zip"] = body
    with pytest.raises(UserError, match=message):
        datasets.download("medmcqa", print)
    assert nothing_left(tmp_path)
    mirror["medmcqa.zip"] = zipped({"dev.json": QUESTION})
    assert (datasets.download("medmcqa", print) / "dev.json").read_text() == QUESTION


def test_a_download_past_the_limit_is_stopped(datasets, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 100_000)
    mirror["medmcqa.zip"] = b"x" * 1_000_000
    with pytest.raises(UserError, match="download is larger"):
        datasets.download("medmcqa", print)
    assert nothing_left(tmp_path)


def test_the_folder_appears_only_at_the_end_and_one_fetch_runs_at_a_time(datasets, mirror):
    mirror["medmcqa.zip"], seen = zipped({"dev.json": QUESTION}), []

    def watch(message):
        seen.append(datasets.folder("medmcqa"))
        with pytest.raises(UserError, match="being fetched already"):
            datasets.download("medmcqa", print)

    datasets.download("medmcqa", watch)
    assert set(seen) == {None}
    assert datasets.folder("medmcqa")


def test_links_are_not_followed_and_a_bomb_is_stopped(datasets, tmp_path, monkeypatch):
    (tmp_path / "secret.json").write_text(QUESTION)
    with tarfile.open(tmp_path / "links.tar", "w") as tar:
        link = tarfile.TarInfo("dev.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret.json")
        tar.addfile(link)
    with pytest.raises(UserError, match=r"has no dev\.json"):
        datasets.add("medmcqa", tmp_path / "links.tar", print)
    (tmp_path / "bomb.zip").write_bytes(zipped({"dev.json": " " * 5_000_000}))
    monkeypatch.setattr(archives, "MAX_BYTES", 2_000_000)
    with pytest.raises(UserError, match="room for"):
        datasets.add("medmcqa", tmp_path / "bomb.zip", print)
    monkeypatch.setattr(archives, "MAX_FILES", 0)
    with pytest.raises(UserError, match="more than 0 files"):
        datasets.add("medmcqa", tmp_path / "bomb.zip", print)
    assert nothing_left(tmp_path)


@pytest.mark.parametrize("damage", ["checksum", "cut"])
def test_a_tar_that_is_damaged_after_its_wanted_file_is_refused(datasets, tmp_path, damage):
    (tmp_path / "dev.json").write_text(QUESTION)
    with tarfile.open(file := tmp_path / "a.tar", "w:gz" if damage == "checksum" else "w", format=0) as tar:
        for name in ("dev.json", "train.json"):
            tar.add(tmp_path / "dev.json", name)
    whole = file.read_bytes()
    file.write_bytes(whole[:-8] + bytes(8) if damage == "checksum" else whole[:1100])
    with pytest.raises(UserError, match="damaged"):
        datasets.add("medmcqa", file, print)
    assert nothing_left(tmp_path)


def test_the_app_reads_a_benchmark_again_when_it_is_replaced(datasets, tmp_path):
    for question in ("Which?", "What?"):
        (tmp_path / "dev.json").write_text(QUESTION.replace("Which?", question))
        source = app_setup(world="medmcqa", data=str(datasets.add("medmcqa", tmp_path / "dev.json", print))).source()
        assert question in source.open(next(source.task_ids(source.default_split))).opening
        datasets.remove("medmcqa")


def test_adding_webshop_builds_its_index_once(cli, tmp_path):
    added = cli("data", "add", "webshop", data_folder("webshop") / "catalogue.tar.xz")
    played = cli("play", "--world", "webshop", "--policy", "expert")
    assert ("Indexing" in added.stderr, "Indexing" in played.stderr) == (True, False)
    assert "Remove that copy first" in cli("data", "add", "webshop", tmp_path / "home/data/webshop", code=2).stderr
    own = shutil.copytree(tmp_path / "home/data/webshop", tmp_path / "mine")
    (own / "items_shuffle.json").write_text("the full catalogue")
    cli("data", "remove", "webshop")
    cli("data", "add", "webshop", own / "items_shuffle_1000.json")
    assert len(list((tmp_path / "home/data/webshop").iterdir())) == 3
    assert len(list(own.iterdir())) == 4


@pytest.mark.parametrize("world", ["productqa", "hotpotqa", "medmcqa"])
def test_questions_are_found_from_a_parent_and_from_a_file(question_files, tmp_path, world):
    folder = shutil.copytree(question_files[world], tmp_path / "mes données 数据")
    file = next(folder.rglob("test/*/qa.jsonl" if world == "productqa" else "*.json"))
    whole = task_source(world, folder)
    ids = set(whole.task_ids("test"))
    assert set(task_source(world, tmp_path).task_ids("test")) == ids
    assert set() < set(task_source(world, file).task_ids("test")) <= ids


def test_a_child_folder_keeps_its_split_and_a_run_finds_it(games, tmp_path):
    workspace = Workspace(tmp_path)
    folder = workspace.datasets.add("alfworld", games["put_in_on"] / "json_2.1.1" / "valid_seen", print)
    assert [each.name for each in folder.iterdir()] == ["valid_seen"]
    with pytest.raises(UserError, match=f"{folder} has no playable game in train"):
        workspace.jobs.create(load_settings(None, None, ["world=alfworld"]))


def test_a_copy_is_replaced_only_by_files_that_open(datasets, question_files, tmp_path):
    lines = (question_files["medmcqa"] / "dev.json").read_text().splitlines(keepends=True)
    for text in (lines[0], lines[1]):
        (tmp_path / "dev.json").write_text(text)
        folder = datasets.add("medmcqa", tmp_path / "dev.json", print, replacing=True)
    (tmp_path / "dev.json").write_text("not a question")
    with pytest.raises(UserError, match="Nothing was added"):
        datasets.add("medmcqa", tmp_path / "dev.json", print, replacing=True)
    with pytest.raises(UserError, match="part of the workspace's own copy"):
        datasets.add("medmcqa", folder / "dev.json", print, replacing=True)
    assert (folder / "dev.json").read_text() == lines[1]


def test_a_copy_that_a_run_is_reading_is_neither_removed_nor_replaced(datasets, tmp_path, tiny):
    (files := tmp_path / "files").mkdir()
    for name in ("train.json", "dev.json"):
        (files / name).write_text(QUESTION)
    copy = datasets.add("medmcqa", files, print)
    run = Run.create(tmp_path / "runs" / "going", Settings(world="medmcqa", data=str(copy), model=str(tiny)))
    run.set_status("starting")
    with pytest.raises(UserError, match="The run going is reading this copy"):
        datasets.remove("medmcqa")
    with pytest.raises(UserError, match="The run going is reading this copy"):
        datasets.add("medmcqa", files, print, replacing=True)
    run.set_status("stopped")
    datasets.remove("medmcqa")
    assert not copy.exists()


def test_hotpotqa_comes_from_the_hub_and_has_the_tasks_of_the_official_file(tmp_path, mirror, monkeypatch):
    common = {"type": "bridge", "level": "hard", "supporting_facts": [["Ely", 0]]}
    context = [["Ely", ["Ely is a city.", " It has a cathedral."]], ["Ouse", ["A river."]]]
    official = [
        {"_id": "5b", "question": "Which city?", "answer": "Ely", "context": context, **common},
        {"_id": "5a", "question": "Which river? ", "answer": "Ouse", "context": context[::-1], **common},
    ]
    mirror["hotpot_dev_distractor_v1.json"] = json.dumps(official).encode()
    from_json = task_source("hotpotqa", Datasets(tmp_path / "json").download("hotpotqa", lambda _: None))

    host, path = DATASETS["hotpotqa"].url.split("/datasets/hotpotqa/hotpot_qa/")
    assert host == "https://huggingface.co"
    mirror[path] = as_on_the_hub(official)
    local = replace(DATASETS["hotpotqa"], url=os.environ["AGILE_DATA_MIRROR"] + path)
    monkeypatch.setitem(DATASETS, "hotpotqa", local)
    monkeypatch.delenv("AGILE_DATA_MIRROR")
    from_hub = task_source("hotpotqa", Datasets(tmp_path / "hub").download("hotpotqa", lambda _: None))

    assert from_hub.stream_ids("dev") == from_json.stream_ids("dev") == ["dev/1", "dev/2"]
    assert from_hub.stream("dev").questions == from_json.stream("dev").questions
    assert [(each.id, each.short) for each in from_hub.stream("dev").questions] == [("5b", "Ely"), ("5a", "Ouse")]
