"""A sweep's results in words, and as Markdown, LaTeX or CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agents.sweeps.results import Results, VariantResult
from agents.sweeps.statistics import Difference, OverSeeds

_FIGURES = ("before", "after", "after_difference", "area", "area_difference")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "−": "$-$"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def cells(results: Results) -> list[list[str]]:
    """The header, and a row for each variant. Success is in percent, and its differences in points."""
    unit = ", %" if results.measure == "success" else ""
    header = ["Variant", "Seeds", f"Before{unit}", f"After{unit}", "Difference", f"Area{unit}", "Difference"]
    header.append(results.against.capitalize())
    tries = _tries(results)
    if tries:
        header.append(f"pass^{tries}, %")
    digits = 1 if results.against == "minutes" else 0
    rows = [header]
    for variant in results.variants:
        row = [variant.name, str(variant.seeds)]
        row += [_figure(getattr(variant, column), results) for column in _FIGURES]
        row.append(f"{variant.spent:,.{digits}f}" if variant.seeds else "")
        if tries:
            row.append(_figure(_pass(variant, tries), replace(results, measure="success")))
        rows.append(row)
    return rows


def _tries(results: Results) -> int:
    """Return the largest k for which the sweep has pass^k, or 0."""
    return max(len(variant.pass_k) for variant in results.variants)


def _pass(variant: VariantResult, k: int) -> OverSeeds | None:
    return variant.pass_k[k - 1] if k <= len(variant.pass_k) else None


def _figure(figure: OverSeeds | None, results: Results) -> str:
    """Return "20.0 ± 9.0", or "25.0 [0.0, 100.0]" if the interval has been cut at a limit of the measure."""
    if figure is None:
        return ""
    scale, digits = (100, 1) if results.measure == "success" else (1, 3)
    sign = "+" if isinstance(figure, Difference) else ""

    def number(value: float) -> str:
        return f"{scale * value:{sign}z.{digits}f}".replace("-", "−")

    if figure.low is None or figure.high is None:
        return number(figure.mean)
    if figure.cut:
        return f"{number(figure.mean)} [{number(figure.low)}, {number(figure.high)}]"
    return f"{number(figure.mean)} ± {scale * (figure.high - figure.mean):.{digits}f}"


def caption(results: Results) -> str:
    measure = "success" if results.measure == "success" else "total score"
    sentences = [
        f"The {measure} on the evaluation tasks before and after training, and the area under its curve on "
        f"{results.curve_tasks} tasks "
        f"against {results.against}, as a mean height.",
        "Intervals are Student's 95% over seeds. One in brackets is cut to the values that are possible.",
        f"Differences are from {results.baseline}, paired by seed.",
    ]
    if results.comparisons > 1:
        sentences.append(
            f"The {results.comparisons} differences of a column are corrected for their number (Bonferroni), so that "
            "95% is the chance that all of their intervals hold."
        )
    if tries := _tries(results):
        sentences.append(f"pass^{tries} is the share of evaluation tasks that were won in all {tries} tries.")
    if results.mixed_versions:
        sentences.append(f"The runs did not all have the same version of: {', '.join(results.mixed_versions)}.")
    if not results.same_tasks:
        sentences.append("The variants were tested on different tasks, so a difference may be one of difficulty.")
    if results.missing_runs:
        sentences.append(f"Runs that were deleted and left no result are not counted: {results.missing_runs}.")
    return " ".join(sentences)


def learnt_nothing(results: Results) -> list[str]:
    """Return a line for each variant and cause, about the runs in which LOOP did not change the weights."""
    lines = []
    for variant in results.variants:
        for reason, count in Counter(variant.learnt_nothing.values()).items():
            lines.append(f"{variant.name}, in {count} of {variant.seeds} seeds: {reason}")
    return lines


def verdicts(results: Results) -> list[str]:
    """Return which runs learnt nothing, and then a sentence for each comparison with the baseline."""
    (baseline,) = (variant for variant in results.variants if variant.name == results.baseline)
    lines = learnt_nothing(results)
    for variant in results.variants:
        untrained = [side.name for side in (variant, baseline) if side.learnt_nothing]
        for what, difference in (("after training", variant.after_difference), ("by area", variant.area_difference)):
            if difference:
                lines.append(
                    f"{variant.name} against {baseline.name}, {what}: {_verdict(difference, results, untrained)}"
                )
    return lines


def _verdict(difference: Difference, results: Results, untrained: list[str]) -> str:
    unit = " points" if results.measure == "success" else ""
    said = f"{difference.verdict} ({_figure(difference, results)}{unit})."
    if untrained:
        return f"{said} This counts runs of {' and '.join(untrained)} that learnt nothing."
    if difference.verdict != "cannot tell":
        return said
    if difference.margin is None:
        return f"{said} One seed gives no interval."
    if difference.seeds_needed is None:
        return f"{said} A difference this small would take over a thousand seeds."
    return f"{said} About {difference.seeds_needed} seeds would show a difference of that size."


def as_text(results: Results) -> str:
    rows = cells(results)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*lines, "", caption(results), "", *verdicts(results)]).rstrip()


def as_markdown(results: Results) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]$])", r"\\\1", " ".join(text.split()))

    header, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in cells(results))
    rule = "|---" * len(cells(results)[0]) + "|"
    notes = [f"- {escaped(line)}" for line in verdicts(results)]
    return "\n".join([header, rule, *rows, "", escaped(caption(results)), "", *notes]).rstrip() + "\n"


def as_latex(results: Results) -> str:
    """It needs the package booktabs."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in text)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in cells(results))
    columns = "l" + "r" * (len(cells(results)[0]) - 1)
    words = " ".join([caption(results), *learnt_nothing(results)])
    top = [r"\begin{table}", r"\centering\small", rf"\caption{{{escaped(words)}}}"]
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*top, *body, r"\end{tabular}", r"\end{table}", ""])


def as_csv(results: Results) -> str:
    """Nothing is rounded. Each figure's 95% interval goes from its `low` to its `high`."""
    return _csv([_csv_row(variant, results) for variant in results.variants])


def as_csv_by_seed(results: Results) -> str:
    """Return a row for each finished run, with its figures and the versions that it trained with."""
    rows = []
    for variant in results.variants:
        for each in variant.by_seed:
            row: dict[str, object] = {"variant": variant.name, "seed": each.seed, "measure": results.measure}
            row |= {"before": each.before, "after": each.after, "area": each.area, results.against: each.spent}
            row |= {"held_out_tasks": each.episodes, "learnt_nothing": each.seed in variant.learnt_nothing}
            row |= {f"pass^{k}": chance for k, chance in enumerate(each.pass_k, 1)}
            row["run"] = each.run
            for name in dict.fromkeys(name for record in each.versions for name in record):
                used = dict.fromkeys(record[name] for record in each.versions if name in record)
                row[f"{name}_version"] = ", then ".join(used)
            rows.append(row)
    return _csv(rows)


def _csv(rows: Sequence[dict[str, object]]) -> str:
    columns = dict.fromkeys(column for row in rows for column in row)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _as_plain_cell(value) for column, value in row.items()})
    return text.getvalue()


def _as_plain_cell(value: object) -> object:
    """Keep a spreadsheet from taking a text for a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _csv_row(variant: VariantResult, results: Results) -> dict[str, object]:
    row: dict[str, object] = {"variant": variant.name, "seeds": variant.seeds, "measure": results.measure}
    for column in _FIGURES:
        figure = getattr(variant, column)
        parts = ("margin", "verdict", "seeds_needed") if column.endswith("difference") else ("margin",)
        row |= {column: figure and figure.mean} | {f"{column}_{part}": getattr(figure, part, None) for part in parts}
    row[results.against] = variant.spent
    for column in _FIGURES:  # These come last, so that the earlier columns keep their places.
        row |= {f"{column}_{end}": getattr(getattr(variant, column), end, None) for end in ("low", "high")}
    row["seeds_that_learnt_nothing"] = len(variant.learnt_nothing)
    row["why_nothing_was_learnt"] = " ".join(dict.fromkeys(variant.learnt_nothing.values()))
    for k, chance in enumerate(variant.pass_k, 1):
        row |= {f"pass^{k}": chance.mean, f"pass^{k}_low": chance.low, f"pass^{k}_high": chance.high}
    return row
