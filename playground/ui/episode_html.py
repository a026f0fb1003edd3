"""Stored episodes as HTML: alone, side by side, and as a page that needs nothing else."""

from collections.abc import Sequence

from plotly.offline import get_plotlyjs

from agents.agile.players import NOISY
from agents.credit.efca import Efca, Overlay, overlay
from agents.markup import escape
from playground.ui import figures, theme, transcript
from playground.ui.common import friendly_errors, note
from playground.ui.labels import SCRIPTS, adapters, player_label
from playground.ui.navigation import link
from playground.workspace import Workspace
from playground.workspace.episodes import Stored

_PAGE_STYLE = """:root { color-scheme: light dark; --border-color-primary: #8884; --body-text-color-subdued: #7d8798;
--font-mono: ui-monospace, monospace; --text-xs: 12px; --text-sm: 13px; --text-xl: 19px; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 900px; margin: 24px auto; }
.transcript { max-height: none; margin-top: 8px; } section { margin-bottom: 48px; }"""


def players(workspace: Workspace) -> list[tuple[str, str]]:
    return [*adapters(workspace), *((label.capitalize(), name) for name, label in SCRIPTS.items())]


def constants(kept: Efca | None, sliders: Efca) -> str:
    """Say which constants weigh an episode: those that it keeps, or else those of the sliders."""
    efca = kept or sliders
    values = (
        f"λ {efca.strength:g}, γ {efca.gamma:g}, α {efca.alpha:g}, β {efca.beta:g}, K {efca.window}, η {efca.eta:g}, "
        f"weights from {efca.min_weight:g} to {efca.max_weight:g}"
    )
    if efca.novel_only:
        values += ", each line of feedback credited once"
    if kept:
        return f"This episode keeps the EFCA constants of its run or group: {values}."
    return f"EFCA's constants are those of the sliders in Play: {values}."


def credit(workspace: Workspace, stored: Stored, sliders: Efca) -> Overlay:
    """Edited patterns that fail give way to the others, so that the tool that mends them can be reached."""
    efca = workspace.library.scored_with(stored.origin) or sliders
    with friendly_errors():
        return overlay(stored.episode, workspace.patterns.of(stored), efca)
    return overlay(stored.episode, workspace.patterns.unedited(stored), efca)


def heading(stored: Stored) -> str:
    episode, origin = stored.episode, stored.origin
    facts = [f"#{stored.id}", episode.task.id, *([origin.label] if origin else [])]
    if not (origin and origin.kind in ("import", "rollout")):
        script = NOISY if origin and origin.player == NOISY else stored.setup.script
        facts.append(player_label(episode.model or script, episode.settings, episode.notebook))
    return f'<div class="heading"><h2>{escape(episode.task.goal)}</h2><p>{escape(" · ".join(facts))}</p></div>'


def outcome(stored: Stored) -> str:
    episode = stored.episode
    words = {None: "Unfinished", "won": "✓ Won", "ungraded": "Not graded"}.get(episode.ending, "✗ Lost")
    score = f", score {episode.total_score:.2f}" if episode.total_score != episode.success else ""
    return f"{words}, {len(episode.moves)} steps{score}"


def side_by_side(workspace: Workspace, columns: Sequence[tuple[str, Stored, int]], sliders: Efca) -> str:
    """Each column has a title, an episode, and the step from which it is shown."""
    parts = [
        f'<div class="branch"><p>{link(f"#{stored.id}", "microscope", stored.id)} '
        f'<b>{outcome(stored)}</b></p><p class="note">{escape(title)}</p>'
        f"{transcript.transcript(stored.episode, credit(workspace, stored, sliders), first, stores=False)}</div>"
        for title, stored, first in columns
    ]
    return f'<div class="branches from-top">{"".join(parts)}</div>'


def page(workspace: Workspace, episodes: Sequence[Stored], extras: Sequence[str], sliders: Efca) -> str:
    """`extras` has more HTML for each episode."""
    sections = []
    for stored, extra in zip(episodes, extras, strict=True):
        found = credit(workspace, stored, sliders)
        chart = figures.as_html(figures.credit(stored.episode, found))
        text = transcript.transcript(stored.episode, found, stores=not stored.origin)
        about = note(constants(workspace.library.scored_with(stored.origin), sliders))
        sections.append(f"<section>{heading(stored)}{about}{text}{chart}{extra}</section>")
    style = "".join(file.read_text(encoding="utf-8") for file in theme.STYLES) + _PAGE_STYLE
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>AGILE Playground episodes</title>'
        f'<style>{style}</style><script>{get_plotlyjs()}</script><p class="note">{transcript.ABOUT_EFCA}</p>'
        f"{''.join(sections)}</html>"
    )
