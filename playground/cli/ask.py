"""`ask` and `inbox`: put a question to the agent, and answer those that it could not."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from agents.errors import require
from agents.specs import AgentSpec
from agents.validation import parse
from agents.worlds import OWN_QUESTIONS
from playground.cli.choices import AskingAgent, DocumentPaths
from playground.cli.options import Bank, Place, PlayDevice, finish, grouped, progress, subcommands
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant, Reply
from playground.workspace.citations import describe_source
from playground.workspace.inbox import items, separate, summary
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.setup import DEFAULT_BANK

inbox = subcommands("List the requests that wait for you, answer them, and correct answers.")
Id = Annotated[int, typer.Argument(metavar="ID", help="As `ask` or `inbox list` printed it.")]


@grouped
def ask(
    question: str,
    place: Place,
    spec: AskingAgent,
    bank: Bank = DEFAULT_BANK,
    products: Annotated[Path | None, typer.Option(metavar="FILE", help="Your table of products.")] = None,
    product: Annotated[str | None, typer.Option(metavar="ID", help="The one that the question is about.")] = None,
    documents: DocumentPaths = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep these files with the bank, for later questions.")] = False,
    device: PlayDevice = "auto",
) -> None:
    """Answer a question from a memory bank, products and documents. What it does not know waits in the inbox."""
    workspace = place.workspace()
    assistant = Assistant(Sessions(workspace, Models(lambda: False, device, _show_download)))
    knowledge = assistant.with_files(assistant.knowledge(bank), products, documents or [])
    (spec := replace(spec, advice=spec.advice or "person")).refuse_unused(OWN_QUESTIONS)
    require(spec.advice != "off", "A typed question needs someone to ask. Leave out --advice off.")
    if keep:
        assistant.keep_knowledge(bank, knowledge)
    reply = None
    is_the_apps_agent = spec == AgentSpec(advice="person") and device == "auto"
    if is_the_apps_agent and bank in workspace.bank_names() and knowledge == assistant.knowledge(bank):
        reply = _from_app(workspace, "ask", question=question, bank=bank, product=product, follows_latest=True)
    _show(place, reply or assistant.ask(question, bank, product, knowledge, spec))


@inbox.command("list")
@grouped
def list_requests(place: Place) -> None:
    """List the waiting requests, oldest first. Those that wait as one are indented under their first."""
    found, lines = items(place.workspace().episodes.requests()), []
    for first, *rest in found:
        count = f" ({len(rest) + 1} waiting)" if rest else ""
        lines.append(f"{first.episode:5} [{first.bank or 'no memory'}] {' '.join(first.question.split())}{count}")
        lines += [f"{request.episode:11} {' '.join(request.question.split())}" for request in rest]
    finish(place.as_json, [summary(item) for item in found], "\n".join(lines) or "No request is waiting.")


@inbox.command()
@grouped
def answer(id: Id, text: str, place: Place) -> None:
    """Answer a request, and those that wait as one with it. The answer is remembered, with any lesson from it."""
    require(bool(text.strip()), "The answer is empty. To give none, use `inbox decline`.")
    _show(place, _resolve(place, "answer", id, text))


@inbox.command()
@grouped
def decline(id: Id, place: Place) -> None:
    """Take a request out of the inbox without an answer."""
    _show(place, _resolve(place, "answer", id, ""))


@inbox.command()
@grouped
def correct(id: Id, text: str, place: Place) -> None:
    """Give the right answer to a question that has been answered. It holds from now on."""
    _show(place, _resolve(place, "correct", id, text))


@inbox.command("separate")
@grouped
def separate_request(id: Id, place: Place) -> None:
    """Take a request out of those that wait as one, so that it gets an answer of its own."""
    separate(place.workspace(), id)
    finish(place.as_json, {"id": id}, f"Request {id} now waits by itself.")


def _show_download(status: str) -> None:
    if status.startswith("Downloading"):
        progress(status)


def _from_app(workspace: Workspace, call: str, **body: object) -> Reply | None:
    """Have the running app do the work, since it has the models loaded. Return None if there is no such app."""
    try:
        document = workspace.app.post(call, body)
    except KeyboardInterrupt:
        progress("The app may still be working on the request. See its Ask page or `inbox list`.")
        raise
    return None if document is None else parse(Reply, document)


def _resolve(place: Place, call: Literal["answer", "correct"], id: int, text: str) -> Reply:
    workspace = place.workspace()
    workspace.check_not_in_use(id)
    agent = workspace.episodes.get(id).setup.agent
    needs_own_keys = agent.endpoint or agent.adviser_url
    if not needs_own_keys and (reply := _from_app(workspace, call, id=id, text=text)):
        return reply
    assistant = Assistant(Sessions(workspace, Models(lambda: False)))
    return assistant.answer(id, text) if call == "answer" else assistant.correct(id, text)


def _show(place: Place, reply: Reply) -> None:
    if reply.parts:
        text = "\n\n".join(f"Question: {part.question}\n{_outcome(part)}" for part in reply.parts)
    elif reply.question != reply.message:
        text = f"Understood as: {reply.question}\n{_outcome(reply)}"
    else:
        text = _outcome(reply)
    finish(place.as_json, asdict(reply), text)


def _outcome(reply: Reply) -> str:
    if reply.request:
        lines = [f"It does not know, and asks you. Answer with: inbox answer {reply.request} TEXT"]
    elif reply.answer is None:
        lines = ["Declined."]
    elif reply.id is None:
        lines = [reply.answer]
    elif reply.advised or reply.correction:
        lines = [f"Remembered: {reply.answer}", *([f"Lesson: {reply.lesson}"] if reply.lesson else [])]
    else:
        sources = "; ".join(map(describe_source, reply.sources)) or "none"
        lines = [reply.answer, "", f"Source: {sources}", f"If it is wrong: inbox correct {reply.id} TEXT"]
    return "\n".join(lines)
