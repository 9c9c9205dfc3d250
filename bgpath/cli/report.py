"""What the command line says about a model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bgpath._results.solution import Solution
from bgpath.cli.model import Model
from bgpath.cli.output import print_json, print_table, printable

_STEPS_SHOWN = 10
_FEATURES_SHOWN = 20
_INTERCEPT = "(intercept)"
_ENDINGS = {
    "deviance": "; the path ends at 99.9% of the deviance explained",
    "max_features": "; the path ends at --max-features",
    "separation": "; the path ends where unpenalised coefficients predict some rows perfectly",
    "patience": "; the path ends as its held-out score has stopped improving",
    "unfinished": "; the path is unfinished",
    "memory": "; the path ends at --memory-limit",
}


def _terms(model: Model, solution: Solution) -> Iterator[tuple[Any, ...]]:
    """A row of [output,] feature and coefficient for the intercept and each non-zero, largest first."""
    outputs = solution.outputs
    by_output = zip(np.atleast_2d(solution.coef), np.atleast_1d(solution.intercept), strict=True)
    for k, (coef, intercept) in enumerate(by_output):
        label = [] if outputs is None else [outputs[k]]
        if solution.family_object.has_intercept:
            yield *label, _INTERCEPT, float(intercept)
        if solution.covariate_coef is not None:
            by_name = zip(solution.covariate_names or (), np.atleast_2d(solution.covariate_coef)[k], strict=True)
            yield from ((*label, f"(covariate) {name}", float(value)) for name, value in by_name if value)
        used = np.flatnonzero(coef)
        for j in used[np.argsort(-np.abs(coef[used]), kind="stable")]:
            yield *label, solution.schema.feature_name(j), float(coef[j])


def _term_names(model: Model) -> list[str]:
    if model.fitted.outputs is None:
        return ["feature", "coefficient"]
    return ["response" if model.fitted.classes is None else "class", "feature", "coefficient"]


def coefficient_rows(model: Model, chosen: Solution | None) -> Iterator[tuple[Any, ...]]:
    """For CSV: one model, or every step of the path."""
    yield "lambda", *_term_names(model)
    solutions = model.fitted if chosen is None else [chosen]
    for solution in solutions:
        yield from ((solution.lam, *term) for term in _terms(model, solution))


def _about(model: Model) -> dict[str, Any]:
    fitted = model.fitted
    facts = model.facts
    about: dict[str, Any] = {name: facts[name] for name in ("data", "target", "rows") if name in facts}
    about |= {"columns": fitted.schema.n_features, "family": fitted.family, "penalty": fitted.label, "tol": fitted.tol}
    if fitted.classes is not None:
        about["classes"] = fitted.classes.tolist()
    elif fitted.outputs is not None:
        about["responses"] = fitted.outputs
    if fitted.family_object.grouped:
        about["grouped"] = True
    about |= {name: value for name, value in fitted.family_object.options().items() if isinstance(value, float)}
    return about


def _as_json(model: Model, chosen: Solution | None) -> dict[str, Any]:
    out = _about(model)
    path = model.fitted
    if not isinstance(path, Solution):
        names = "lambdas", "n_nonzero", "deviance_ratio", "gap", "converged", "stop_reason"
        out |= {name: getattr(path, name) for name in names}
        if path.stationarity is not None:
            out["stationarity"] = path.stationarity
    if model.result is not path:
        out |= {
            name: getattr(model.result, name)
            for name in ("converged", "skipped", "metric", "mean", "se", "lambda_min", "lambda_1se")
        }
        if model.result.held_out is not None:
            out["held_out_rows"] = int(model.result.held_out.sum())
    if chosen is not None:
        out["model"] = {name: getattr(chosen, name) for name in ("lam", "deviance_ratio", "gap", "converged")}
        if chosen.groups is not None:
            out["model"]["groups"] = chosen.table(by="group").to_dict("records")
        out["model"]["coefficients"] = [
            dict(zip(_term_names(model), row, strict=True)) for row in _terms(model, chosen)
        ]
    return out


def _print_steps(model: Model, everything: bool) -> None:
    path = model.fitted
    cv = model.result
    marks: dict[int, list[str]] = {int(k): ["not converged"] for k in np.flatnonzero(~cv.converged)[:3]}
    if cv is not path:
        for rule in ("min", "1se"):
            marks.setdefault(cv.index(rule), []).append(rule)
    spaced = np.linspace(0, len(path) - 1, len(path) if everything else min(_STEPS_SHOWN, len(path))).round()
    header = ["step", "lambda", "features", "explained", "gap", *([cv.metric, "se"] if cv is not path else []), ""]
    sizes = path.n_nonzero
    rows = []
    for k in sorted({*spaced.astype(int).tolist(), *marks}):
        scores = [f"{cv.mean[k]:.4g}", f"{cv.se[k]:.2g}"] if cv is not path else []
        fit = f"{path.lambdas[k]:.4g}", f"{sizes[k]:,}", f"{path.deviance_ratio[k]:z.1%}", f"{path.gap[k]:.0e}"
        rows.append([k, *fit, *scores, ", ".join(marks.get(k, ()))])
    print_table(header, rows, left=[""])
    ending = _ENDINGS.get(path.stop_reason, "")
    print(f"\n{cv.converged.sum()} of {len(path)} lambdas converged to a gap of {path.tol:g}{ending}")
    if cv is not path:
        _print_folds(cv)


def _print_folds(cv: Any) -> None:
    if cv.held_out is not None:
        print(f"Scores are for {cv.held_out.sum():,} held-out rows, which the path was not fitted to")
    for reason in cv.skipped:
        print(printable(f"left out {reason}"))
    if cv.improving_at_end:
        print("The best score is at the last lambda, so a smaller one may do better")
    if cv.rivals:
        print()
        rows = [(each.path.label, f"{each.mean[each.index('min')]:.4g}") for each in cv.candidates]
        print_table(["candidate", f"best {cv.metric}"], rows, left=["candidate"])


def _print_groups(solution: Solution, everything: bool) -> None:
    table = solution.table(by="group").sort_values("norm", ascending=False, kind="stable")
    shown = table if everything else table[:_FEATURES_SHOWN]
    rows = [(row.group, f"{row.n_nonzero:,} of {row.n_features:,}", f"{row.norm:.4g}") for row in shown.itertuples()]
    print_table(["group", "features", "norm"], rows, left=["group"])
    print(f"and {len(table) - len(shown):,} smaller groups\n" if len(shown) < len(table) else "")


def _print_solution(model: Model, solution: Solution, everything: bool) -> None:
    proof = "interpolated" if np.isnan(solution.gap) else f"gap {solution.gap:.0e}"
    size = f"{len(solution.support):,} feature{'s' * (len(solution.support) != 1)}"
    print(f"At lambda {solution.lam:.6g}: {size}, {solution.deviance_ratio:z.1%} explained, {proof}\n")
    if solution.groups is not None and len(solution.support):
        _print_groups(solution, everything)
    terms = list(_terms(model, solution))
    ranked = sorted(range(len(terms)), key=lambda i: (terms[i][-2] != _INTERCEPT, -abs(terms[i][-1])))
    shown = sorted(ranked if everything else ranked[: _FEATURES_SHOWN + np.size(solution.intercept)])
    print_table(
        _term_names(model), [(*terms[i][:-1], f"{terms[i][-1]:.6g}") for i in shown], ["class", "response", "feature"]
    )
    if len(shown) < len(terms):
        print(f"and {len(terms) - len(shown):,} smaller ones, which `show --all` lists")


def report(
    model: Model, chosen: Solution | None, *, as_json: bool, steps: bool = True, everything: bool = False
) -> None:
    if as_json:
        print_json(_as_json(model, chosen))
        return
    about = _about(model)
    source = f"{about['target']} in {about['data']}: {about['rows']:,} rows, " if "data" in about else ""
    print(printable(f"{source}{about['columns']:,} features; {model.fitted.outcome}, {about['penalty']}"), end="\n\n")
    if steps and chosen is not model.fitted:
        _print_steps(model, everything)
        if chosen is not None:
            print()
    if chosen is not None:
        _print_solution(model, chosen, everything)
