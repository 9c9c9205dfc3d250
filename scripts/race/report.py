"""The results as a Markdown table and as a bar chart."""

from statistics import geometric_mean

_LABELS = {"adelie2": "adelie, 2 threads", "adelie_gram": "adelie, Gram mode", "sklearn": "scikit-learn"}


def fastest(result):
    return min(result["peers"], key=lambda name: result["peers"][name]["seconds"])


def _rows(results):
    for workload, result in results.items():
        peer = fastest(result)
        seconds = result["peers"][peer]["seconds"]
        yield workload, result, _LABELS.get(peer, peer), seconds, seconds / result["seconds"]


def table(results):
    lines = ["| Workload | Rows x columns | bgpath | Its gap | Fastest peer | Its time | Speed-up |", "|---" * 7 + "|"]
    for workload, result, peer, seconds, ratio in _rows(results):
        name, (n, d) = workload.replace("|", "\\|"), result["shape"]
        own = f"{result['seconds']:.3g} s | {result['gap']:.0e}"
        lines.append(f"| {name} | {n:,} x {d:,} | {own} | {peer} | {seconds:.3g} s | {ratio:.1f}x |")
    mean = geometric_mean(row[-1] for row in _rows(results))
    return "\n".join([*lines, f"| Geometric mean | | | | | | {mean:.1f}x |", ""])


def chart(results, file):
    import matplotlib
    from matplotlib.figure import Figure

    workloads, _, peers, _, ratios = zip(*sorted(_rows(results), key=lambda row: row[-1]), strict=True)
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "bgpath"}):
        figure = Figure(figsize=(7, 0.9 + 0.28 * len(ratios)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(workloads, ratios, color=["#2a6f97" if ratio >= 1 else "#c8553d" for ratio in ratios])
        axes.bar_label(bars, [f"{r:.1f}x ({peer})" for r, peer in zip(ratios, peers, strict=True)], padding=4, size=8)
        axes.axvline(1, color="0.2", linewidth=0.8)
        axes.set(xlabel="The fastest peer's time over bgpath's, for 100 lambdas", xlim=(0, 1.35 * max(*ratios, 1)))
        axes.margins(y=0.01)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(file, metadata={"Date": None})
