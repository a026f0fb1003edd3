"""Which way of giving credit learns best, and which follows what a step really did."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, pstdev

from agents.credit.efca import Efca, overlay, read_patterns
from agents.episode import Episode
from agents.sweeps import exports, tables
from agents.sweeps.results import Results, summarise
from agents.sweeps.statistics import over_seeds
from agents.sweeps.sweep import Sweep
from agents.training.presets import load_settings
from agents.worlds.household.world import PATTERNS
from benchmarks import test_bed
from benchmarks.evidence.notebook import Notebook

SEEDS = 24
_FEWER_SEEDS = 10
"""For the side questions. Paired differences spread by about 4 points, so this gives about ± 3 for one comparison."""
_FOLDER = Path(test_bed.__file__).parent
_EVERY_VALID_STEP = _FOLDER / "every-valid-step.toml"
_PAPERS_PATTERNS = f"patterns={_EVERY_VALID_STEP}"
_PAPERS_REWARD = f"reward={_FOLDER / 'papers_reward.py'}:reward"
_HOSTS = {"GiGPO": "gigpo", "HGPO": "hgpo", "GraphGPO": "graphgpo"}
_WITH_EFCA = " with EFCA"
Variants = Mapping[str, Sequence[str]]


def _with_and_without(label: str, method: str, *more: str) -> dict[str, Sequence[str]]:
    return {label: [f"credit={method}", *more], label + _WITH_EFCA: [f"credit={method}+efca", _PAPERS_PATTERNS, *more]}


def signs(book: Notebook) -> Iterator[str]:
    """Which reading of EFCA gives its paper's mean weights and spreads. The homes are none of the other studies'."""
    sweep = book.sweep("signs", "test-bed", "credit=graphgpo", "seed=100", "eval.split=valid", seeds=4)
    runs = [run for _, run in sweep.runs()]
    first, last = ([each for run in runs for group in run.rollouts(at) for each in group] for at in (1, 16))
    flawless = [episode for episode in last if episode.success and not _has_a_failure(episode)]
    for name, patterns in (("the app's", PATTERNS), ("every valid step", read_patterns(_EVERY_VALID_STEP))):
        for strength in (0.5, 1.0):
            efca = replace(Efca(), strength=strength, gamma=0.95)
            for stage, episodes in (("first iteration", first), ("last", last), ("its flawless wins", flawless)):
                overlays = [overlay(episode, patterns, efca) for episode in episodes]
                weight = fmean(credit.weight for each in overlays for credit in each.credits)
                plain = pstdev(value for each in overlays for value in each.returns)
                reweighted = pstdev(value for each in overlays for value in each.reweighted)
                figures = f"mean weight {weight:.2f}; spread {plain:.2f}, reweighted {reweighted:.2f}"
                yield f"{name}, lambda {strength}, {stage} (n = {len(episodes)}): {figures}"


def _has_a_failure(episode: Episode) -> bool:
    return any(credit.feedback < 0 for credit in overlay(episode, PATTERNS, Efca()).credits)


def credit(book: Notebook) -> Iterator[str]:
    """The main question is EFCA's mean effect on success over the three methods of its paper."""
    variants: dict[str, Sequence[str]] = {"LOOP": ["credit=loop"], "Feedback": ["credit=feedback"]}
    for label, method in _HOSTS.items():
        variants |= _with_and_without(label, method)
    sweep = book.compare("methods", "test-bed", variants=variants, seeds=SEEDS)
    yield from _report(sweep)
    yield f"Feedback against GraphGPO: {_in_points(_differences(summarise(sweep), 'Feedback', 'GraphGPO'))}"


def parts(book: Notebook) -> Iterator[str]:
    """In GiGPO: each signal off in turn, the app's own patterns, and the paper's reward."""
    variants: dict[str, Sequence[str]] = {
        "GiGPO": ["credit=gigpo"],
        "EFCA without feedback": ["credit=gigpo+efca", _PAPERS_PATTERNS, "efca.alpha=0"],
        "EFCA without history": ["credit=gigpo+efca", _PAPERS_PATTERNS, "efca.beta=0"],
        "EFCA with the app's patterns": ["credit=gigpo+efca"],
    }
    variants |= _with_and_without("The paper's reward", "gigpo", _PAPERS_REWARD)
    return _report(book.compare("parts", "test-bed", variants=variants, seeds=_FEWER_SEEDS))


def long(book: Notebook) -> Iterator[str]:
    """In large kitchens, with 25 steps to spare."""
    larger = ("where.size=large", "spare_steps=25")
    variants = _with_and_without("GiGPO", "gigpo")
    return _report(book.compare("long", "test-bed", *larger, variants=variants, seeds=_FEWER_SEEDS))


def from_losses(book: Notebook) -> Iterator[str]:
    """From a start that hardly ever wins: at this temperature, four in five of its commands are invalid."""
    variants: Variants = {"LOOP": ["credit=loop"], "Feedback": ["credit=feedback"]}
    fumbling = ("agent.temperature=1.7", "iterations=40", "eval.episodes=96")
    return _report(book.compare("fumbling", "test-bed", *fumbling, variants=variants, seeds=5))


def pretrained(book: Notebook) -> Iterator[str]:
    """With SmolLM2-135M, half taught and writing its own commands."""
    variants = {"LOOP": ["credit=loop"]} | _with_and_without("GraphGPO", "graphgpo")
    return _report(book.compare("pretrained", "efca-write", "eval.every=0", variants=variants, seeds=4))


def _report(sweep: Sweep) -> Iterator[str]:
    """Yield the sweep's table, and the effect of EFCA wherever a variant was run with and without it."""
    results = summarise(sweep)
    yield f"\n{tables.as_markdown(results)}"
    (figure := sweep.folder / "curves.png").unlink(missing_ok=True)
    yield f"the curves are in {exports.export(results, figure)}"
    effects = efca_effects(results)
    for name, by_seed in effects.items():
        yield f"EFCA's effect on {name}: {_in_points(by_seed)}"
    if len(effects) > 1:
        yield f"EFCA's mean effect: {_in_points([fmean(each) for each in zip(*effects.values(), strict=True)])}"


def efca_effects(results: Results) -> dict[str, list[float]]:
    """Return, for each variant that was also run with EFCA, what that added to its success in each seed."""
    names = [variant.name for variant in results.variants]
    return {name: _differences(results, name + _WITH_EFCA, name) for name in names if name + _WITH_EFCA in names}


def _differences(results: Results, name: str, baseline: str) -> list[float]:
    after = {variant.name: {each.seed: each.after for each in variant.by_seed} for variant in results.variants}
    return [value - after[baseline][seed] for seed, value in after[name].items() if seed in after[baseline]]


def _in_points(differences: Sequence[float]) -> str:
    found = over_seeds(differences)
    margin = "" if found.margin is None else f" ± {100 * found.margin:.1f}"
    return f"{100 * found.mean:+.1f}{margin} points, n = {found.seeds}"


def agreement(book: Notebook) -> Iterator[str]:
    """On the tasks of `efca-write`, played by its warm start, and by a script for a larger sample."""
    settings, start = load_settings("efca-write"), book.warm_start("start", "efca-write", "adapter=none")
    tasks = [*(f"--where={key}={value}" for key, value in settings.task_spec().where.items()), "--json"]
    players = {
        "model": ("--limit=20", "--rollouts=16", "--mode=write", f"--adapter={start}"),
        "script": ("--limit=200", "--rollouts=32", "--noisy-expert"),
    }
    for name, options in players.items():
        found = book.document("playground", "check-credit", *tasks, f"--spare-steps={settings.spare_steps}", *options)
        played = f"{found['steps']} steps of {found['episodes']} episodes, {found['wins']} won"
        yield f"{name}: {played}; {found['minutes']:.0f} min"
        for method, each in found["methods"].items():
            yield f"{name}, {method}: {each}"
