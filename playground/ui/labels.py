"""What the page calls players, advisers and adapters."""

from pathlib import Path

from agents.agile.players import NOISY, PlayerName
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.models.spec import APPS_STARTER, QUESTION_STARTER, STARTER, STAY_STARTER
from agents.training.names import method_name
from agents.training.run import Run
from playground.workspace import Workspace

ACTORS = {
    "model": "model",
    "person": "you",
    "expert": "scripted expert",
    "random": "random script",
    "nearest": "nearest-neighbour rule",
    "checks": "checks alone",
    "endpoint": "the advising model",
    "other": "imported",
}
METHODS = {"agile": "", "react": "ReAct: ", "reflexion": "Reflexion: "}
SCRIPTS = {
    "expert": "scripted expert",
    NOISY: "noisy scripted expert",
    "random": "random script",
    "nearest": "nearest-neighbour rule",
    "checks": "checks alone",
}


def player_label(spec: PlayerName, settings: AgentSettings, uses_tools: bool = False) -> str:
    method = METHODS[settings.style]
    acting = ("native tool calls" if settings.tool_calls else "code") if uses_tools else f"{settings.mode} mode"
    if isinstance(spec, str):
        return method + SCRIPTS[spec]
    if spec.endpoint:
        return f"{method}{spec.model} at {spec.endpoint}, {acting}"
    adapter = adapter_label(spec.adapter) if spec.adapter else "no adapter"
    weights = {"nf4": "4-bit", "int8": "8-bit", "none": "plain"}[spec.quantization]
    return f"{method}{Path(spec.model).name} with {adapter}, {weights} weights, {acting}"


def adapter_label(adapter: str) -> str:
    path = Path(adapter)
    if path.parent.name != "adapters":
        return path.name
    folder = path.parent.parent
    return f"{Run(folder).name if (folder / 'settings.json').is_file() else folder.name}/{path.name}"


def run_label(run: Run) -> str:
    """Its name and its held-out success, and its method and seed unless the name says them."""
    try:
        method, seed, after = method_name(run.settings), run.settings.seed, run.evaluation("after")
    except UserError:
        return run.name
    about = "" if method in run.name and f"seed{seed}" in run.name else f"{method}, seed {seed}"
    return " · ".join(filter(None, (run.name, about, f"{after.success:.0%}" if after else "")))


def adapters(workspace: Workspace) -> list[tuple[str, str]]:
    trained = [(run, folder) for run in workspace.jobs.runs() for folder in sorted(run.adapters.glob("[0-9]*"))]
    return [
        ("Starter for games", STARTER),
        ("Starter for stays", STAY_STARTER),
        ("Starter for questions", QUESTION_STARTER),
        ("Starter for apps", APPS_STARTER),
        ("None (untuned)", "none"),
        *(
            (
                adapter_label(str(folder)) + run_label(run).removeprefix(run.name) * (folder == run.adapter()),
                str(folder),
            )
            for run, folder in trained
        ),
    ]
