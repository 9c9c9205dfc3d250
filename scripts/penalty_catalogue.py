"""Draw the level sets in the catalogue of penalties. It needs the `plot` extra."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import bgpath as bg

SHOWN = {
    "L1()": bg.L1(),
    "WeightedL1([1, 2])": bg.WeightedL1([1, 2]),
    "ElasticNet(0.3)": bg.ElasticNet(0.3),
    "Logistic(4)": bg.Logistic(4),
    "Hyperbolic(2, 0.5)": bg.Hyperbolic(2, 0.5),
    "Arctan(0.3, 1)": bg.Arctan(0.3, 1),
    "LogCosh(0.3, 1)": bg.LogCosh(0.3, 1),
    "L1PlusLp(2, p=2)": bg.L1PlusLp(2),
    "SortedL1([2, 1])": bg.SortedL1([2, 1]),
    "MaxLinear([[3, 1], [2, 2.5]])": bg.MaxLinear([[3, 1], [2, 2.5]]),
    "SparseGroup([0, 0], 0)": bg.SparseGroup([0, 0], 0),
    "Composed.power(L1(), 2)": bg.Composed.power(bg.L1(), 2),
}


def main():
    sizes = np.linspace(0, 3, 61)
    axis = np.concatenate((-sizes[:0:-1], sizes))
    figure, panels = plt.subplots(3, 4, figsize=(9, 7.2), layout="constrained")
    for panel, (name, penalty) in zip(panels.flat, SHOWN.items(), strict=True):
        quadrant = np.array([[penalty([first, second]) for first in sizes] for second in sizes])
        values = np.pad(quadrant, (len(sizes) - 1, 0), mode="reflect")
        levels = np.linspace(quadrant[0, 0], min(quadrant[0, -1], quadrant[-1, 0]), 6)[1:]
        panel.contour(axis, axis, values, levels, colors="C0", linewidths=1)
        panel.set(aspect="equal", xticks=[], yticks=[])
        panel.set_title(name, fontsize=9)
    figure.savefig(Path(__file__).resolve().parent.parent / "docs/images/catalogue.png", dpi=90)


if __name__ == "__main__":
    main()
