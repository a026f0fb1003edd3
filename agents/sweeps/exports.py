"""Writes a sweep's results to a file, whose ending says what it holds: the table, or the curves."""

import itertools
from pathlib import Path

from agents.errors import UserError, require
from agents.files import writing
from agents.sweeps import tables
from agents.sweeps.results import Results, VariantResult

TABLES = {".csv": tables.as_csv, ".md": tables.as_markdown, ".tex": tables.as_latex}
FIGURES = (".pdf", ".svg", ".png")
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#777777")
"""Okabe and Ito's, which can be told apart with any kind of colour blindness."""
_DASHES = ("solid", "dashed", "dashdot", "dotted")


def export(results: Results, target: Path, by_seed: bool = False) -> Path:
    """Write a table or a figure. With `by_seed`, the table is a CSV that has a row for each run."""
    suffix = target.suffix.lower()
    require(suffix == ".csv" or not by_seed, "The table with a row for each seed is a CSV. End its name with .csv.")
    if suffix not in (*TABLES, *FIGURES):
        raise UserError(f"End the file's name with one of {', '.join([*TABLES, *FIGURES])}.")
    require(not target.exists(), f"{target} exists already. Name a new file.")
    require(any(variant.seeds for variant in results.variants), "No run of this sweep has finished yet.")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if by_seed:
            target.write_text(tables.as_csv_by_seed(results), encoding="utf-8")
        elif suffix in TABLES:
            target.write_text(TABLES[suffix](results), encoding="utf-8")
        else:
            _draw(results, target)
    return target


def axis_title(results: Results) -> str:
    return f"{'Success' if results.measure == 'success' else 'Total score'} on {results.curve_tasks} tasks"


def _label(variant: VariantResult) -> str:
    if variant.learnt_nothing:
        return f"{variant.name} (n = {variant.seeds},\n{len(variant.learnt_nothing)} learnt nothing)"
    return f"{variant.name} (n = {variant.seeds})"


def _draw(results: Results, target: Path) -> None:
    """One column of a paper wide, and legible in black and white."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, PercentFormatter

    drawn = [(variant, variant.curve) for variant in results.variants if variant.curve]
    require(bool(drawn), f"These runs have no curve against {results.against}. Set eval.every, or take another axis.")
    with matplotlib.rc_context({"font.size": 8, "pdf.fonttype": 42, "text.parse_math": False}):
        axes = (figure := Figure((3.4, 2.5), layout="constrained")).subplots()
        for (variant, band), colour, dashes in zip(drawn, itertools.cycle(COLOURS), itertools.cycle(_DASHES)):
            if band.low:
                axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.16, linewidth=0)
            axes.plot(band.x, band.mean, color=colour, linestyle=dashes, label=_label(variant))
        axes.set(xlabel=results.against.capitalize(), ylabel=axis_title(results))
        axes.margins(x=0)
        if results.against != "minutes":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if results.measure == "success":
            axes.set_ylim(0, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(
            loc="outside upper center", ncols=1 + all(len(each.name) < 16 for each, _ in drawn), frameon=False
        )
        figure.savefig(target, dpi=300)
