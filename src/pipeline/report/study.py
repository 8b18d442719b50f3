"""A study's table and page: mean and standard deviation over seeds, and whether a step beats that spread."""

import statistics
from typing import Any

from pipeline.report.charts import embedded, new_figure
from pipeline.report.pages import render

Rows = list[dict[str, Any]]

JUDGED = ("miou", "miou_rare", "ap50")
MEASURES = (*JUDGED, "ap", "accuracy", "coverage", "step_seconds", "peak_gb")


def summarise(runs: Rows) -> Rows:
    """One row per variant, each judged against the row before it."""
    rows: Rows = []
    for variant in dict.fromkeys(run["variant"] for run in runs):
        own = [run for run in runs if run["variant"] == variant]
        row = {"variant": variant, "seeds": [run["seed"] for run in own]}
        row["contaminated"] = any(run["contaminated"] for run in own)
        for name in MEASURES:
            values = [run[name] for run in own if run[name] is not None]
            row[f"{name}_mean"] = statistics.fmean(values) if values else None
            row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
            row[f"{name}_values"] = values
        rows.append(row | {f"{name}_change": _verdict(rows[-1], row, name) if rows else None for name in JUDGED})
    return rows


def _verdict(before: dict[str, Any], after: dict[str, Any], name: str) -> str | None:
    """A difference counts only if it exceeds the two standard deviations together."""
    means, spreads = ([row[f"{name}_{part}"] for row in (before, after)] for part in ("mean", "std"))
    if None in means:
        return None
    if None in spreads or abs(means[1] - means[0]) <= sum(spreads):
        return "inconclusive"
    return "better" if means[1] > means[0] else "worse"


def study_page(rows: Rows, study: str, experiment: str, synthetic: bool) -> str:
    figure = new_figure(11, 1.2 + 0.4 * len(rows))
    for axes, name in zip(figure.subplots(1, len(JUDGED), sharey=True), JUDGED, strict=True):
        for place, row in enumerate(rows):
            if scores := row[f"{name}_values"]:
                axes.plot(scores, [place] * len(scores), ".", color="0.65")
                axes.errorbar(row[f"{name}_mean"], place, xerr=row[f"{name}_std"], fmt="o", color="C0", capsize=4)
        axes.set_yticks(range(len(rows)), [row["variant"] for row in rows])
        axes.set(title=name, ylim=(len(rows) - 0.5, -0.5))
    values: dict[str, Any] = {"rows": rows, "measures": MEASURES, "judged": JUDGED, "plot": embedded(figure)}
    values["contaminated"] = any(row["contaminated"] for row in rows)
    return render("study.html", title=f"{study} on {experiment}", synthetic=synthetic, **values)
