"""An EM iteration on other shapes, other data and other kinds of input, beside oneDAL."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data import DIGITS, PATCHES, PHOTO, Array, Case, Shape, photo_pixels
from ..options import Options
from ..report import Report
from .iteration import ONEDAL, add_mean, add_row, note

OTHER_SHAPES = (
    Shape(400_000, 5, 2),
    Shape(50_000, 5, 100),
    Shape(100_000, 11, 7),
    Shape(50_000, 24, 12),
    Shape(40_000, 50, 3),
    Shape(20_000, 256, 2),
    Shape(100_000, 13, 30, "diag"),
    Shape(20_000, 256, 10, "diag"),
    Shape(100_000, 20, 5, "diag"),
    Shape(200_000, 40, 2, "diag"),
    Shape(100_000, 128, 2, "diag"),
    Shape(50_000, 128, 1, "diag"),
)
SEPARATED = (Shape(300_000, 3, 5), Shape(100_000, 16, 16), Shape(50_000, 39, 32, "diag"))
INPUT_SHAPE, WIDE_FRAME = Shape(200_000, 6, 8), Shape(60_000, 64, 8, "diag")

Settings = Callable[[Array], dict[str, Any]]


def as_frame(X: Array) -> dict[str, Any]:
    import pandas

    return {"rows": pandas.DataFrame(X).add_prefix("x")}


def with_weights(X: Array) -> dict[str, Any]:
    # oneDAL takes no weights. Nearly equal ones cost the same and keep the answers comparable.
    return {"sample_weight": np.random.default_rng(0).uniform(1, 1 + 1e-6, len(X))}


INPUTS: dict[str, Settings] = {
    "row-major": lambda X: {},
    "column-major": lambda X: {"rows": np.asfortranarray(X)},
    "weighted": with_weights,
    "DataFrame": as_frame,
}


def cases(options: Options) -> Iterator[tuple[Case, Settings]]:
    separated = [options.sized(shape).case(separated=True) for shape in SEPARATED]
    for case in (*options.cases(OTHER_SHAPES), *separated, PHOTO, PATCHES, DIGITS):
        yield case, INPUTS["row-major"]
    pixels = Case(f"{PHOTO.label}, uint8", photo_pixels, PHOTO.n_components)
    yield pixels, lambda X: {"rows": X.astype(np.uint8)}
    case = options.sized(INPUT_SHAPE).case()
    for name, settings in INPUTS.items():
        yield case._replace(label=f"{case.label}, {name}"), settings
    case = options.sized(WIDE_FRAME).case()
    yield case._replace(label=f"{case.label}, DataFrame"), as_frame


def run(report: Report, options: Options) -> None:
    names = [ONEDAL] if report.has(ONEDAL) else []
    text = (
        f"{note()} oneDAL always gets unweighted, row-major float64. Reading alone is the time of "
        "a C loop that only adds up those rows, on the same threads."
    )
    with report.table("An EM iteration on other shapes and inputs", text) as table:
        reachable = {}
        for case, settings in cases(options):
            if options.wants(case.label):
                problem = case.problem(np.float64)
                extra = settings(problem.X)
                ratio = add_row(table, case.label, problem, names, options.rounds, True, **extra)
                if problem.large:
                    reachable[case.label] = ratio
        add_mean(table, reachable)
