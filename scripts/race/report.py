"""The results as Markdown tables and as a bar chart: each race, its geometric mean, and what bgpath loses."""

from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.workloads import RACES, WORKLOADS

OWN_GAP = 1.01e-7  # bgpath's tolerance, and 1% for the rounding of a gap that is recomputed

_LABELS = {
    "adelie2": "adelie, 2 threads",
    "adelie_gram": "adelie, Gram mode",
    "closed_form": "closed form in NumPy",
    "sklearn": "scikit-learn",
}
_WON, _LOST = "#2a6f97", "#c0392b"


class _Row(NamedTuple):
    name: str
    result: dict
    peer: str
    peer_seconds: float
    speed_up: float


def fastest(result):
    return min(result["peers"], key=lambda name: result["peers"][name]["seconds"])


def proved(result):
    return result["gap"] <= OWN_GAP


def _row(name, result):
    peer = fastest(result)
    seconds = result["peers"][peer]["seconds"]
    return _Row(name, result, _LABELS.get(peer, peer), seconds, seconds / result["seconds"])


def _sections(results):
    """The rows of each race that has any, and then those of the user's own files."""
    members = RACES | {"Other data": [name for name in results if name not in WORKLOADS]}
    rows = {title: [_row(name, results[name]) for name in names if name in results] for title, names in members.items()}
    return {title: section for title, section in rows.items() if section}


def _times(speed_up):
    """A narrow loss is never rounded up to a draw."""
    return f"{speed_up:.1f}x" if speed_up >= 1 else f"{min(speed_up, 0.99):.2g}x"


def _mean(rows):
    return _times(geometric_mean(row.speed_up for row in rows))


def _losses(rows):
    return [row for row in rows if row.speed_up < 1]


def _summaries(sections):
    """The sections, and the first two races together if both have results."""
    titles = list(RACES)[:2]
    if not all(title in sections for title in titles):
        return sections
    return sections | {"Both races": [row for title in titles for row in sections[title]]}


def _markdown(titles, rows):
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _summary_cells(title, rows):
    lost = ", ".join(f"**{row.name} ({_times(row.speed_up)})**" for row in _losses(rows))
    return title, str(len(rows)), _mean(rows), lost or "none"


def _cells(row):
    shape = "{:,} x {:,}".format(*row.result["shape"])
    gap = f"{row.result['gap']:.0e}" + ("" if proved(row.result) else ", **not proved**")
    speed_up = _times(row.speed_up) if row.speed_up >= 1 else f"**{_times(row.speed_up)}, slower**"
    return row.name, shape, f"{row.result['seconds']:.3g} s", gap, row.peer, f"{row.peer_seconds:.3g} s", speed_up


def table(results):
    sections = _sections(results)
    summary = [_summary_cells(title, rows) for title, rows in _summaries(sections).items()]
    titles = "Race", "Workloads", "Speed-up, geometric mean", "bgpath is slower on"
    parts = ["# bgpath against the fastest peer", _markdown(titles, summary)]
    titles = "Workload", "Rows x columns", "bgpath", "Its gap", "Fastest peer", "Its time", "Speed-up"
    for title, rows in sections.items():
        parts += [f"## {title}", _markdown(titles, map(_cells, rows))]
        if absent := [name for name in RACES.get(title, ()) if name not in results]:
            parts.append(f"No result for: {', '.join(absent)}.")
    return "\n\n".join(parts) + "\n"


def _heading(title, rows):
    return f"{title}: {_mean(rows)} in geometric mean; slower on {len(_losses(rows)) or 'none'} of {len(rows)}"


def _draw(axes, rows):
    """Bars start at equal speed, so a loss points left."""
    rows = sorted(rows, key=lambda row: row.speed_up)
    for place, row in enumerate(rows):
        lost = row.speed_up < 1
        axes.barh(place, row.speed_up - 1, left=1, color=_LOST if lost else _WON)
        label = f"{_times(row.speed_up)}, slower than {row.peer}" if lost else f"{_times(row.speed_up)} ({row.peer})"
        style = {"color": _LOST, "weight": "bold"} if lost else {}
        end = max(row.speed_up, 1), place
        axes.annotate(label, end, (4, 0), textcoords="offset points", va="center", size=8, **style)
    axes.set_yticks(range(len(rows)), [row.name for row in rows], size=9)
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.axvline(1, color="0.2", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)


def chart(results, file):
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    sections = _sections(results)
    heights = [len(rows) for rows in sections.values()]
    speed_ups = [1, *(row.speed_up for rows in sections.values() for row in rows)]
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "bgpath"}):
        figure = Figure(figsize=(7.5, 0.7 + 0.6 * len(heights) + 0.21 * sum(heights)), layout="constrained")
        panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, (title, rows) in zip(panels, sections.items(), strict=True):
            _draw(axes, rows)
            axes.set_title(_heading(title, rows), loc="left", size=10, weight="bold")
            axes.tick_params(labelbottom=True)
        bottom = panels[-1]
        bottom.set(xscale="log", xlim=(0.8 * min(speed_ups), 4 * max(speed_ups)))  # leaves room for the labels
        bottom.set_xlabel("The fastest peer's time over bgpath's, for 100 lambdas (log scale)")
        bottom.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        bottom.xaxis.set_major_formatter("{x:g}x")
        bottom.minorticks_off()
        if both := _summaries(sections).get("Both races"):
            figure.suptitle(_heading("Both races", both), size=12, weight="bold")
        figure.savefig(file, metadata={"Date": None})
