"""The line charts of the HTML report. Both axes of each chart are fractions from 0 to 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nbdask.results import Json, PredictionSummary

#: The plot area, in the coordinates of an SVG that is 340 x 250.
_PLOT_LEFT = 48
_PLOT_TOP = 12
_PLOT_WIDTH = 274
_PLOT_HEIGHT = 190

#: (x, y) points.
type Line = list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    """A line chart, which the template `page.html` draws."""

    title: str
    x_label: str
    y_label: str
    #: By name in the legend. A line with an empty name is not listed there.
    lines: dict[str, Line]
    #: The alternative text, for screen readers.
    description: str
    has_diagonal: bool = False

    @cached_property
    def _y_min(self) -> float:
        """The start of the y axis, chosen so that its five ticks are round numbers."""
        if self.has_diagonal:
            return 0
        min_value = min(y for line in self.lines.values() for _, y in line)
        return next((start for start in (0.96, 0.8, 0.6) if min_value >= start), 0)

    def to_svg_point(self, x: float, y: float) -> tuple[float, float]:
        """Convert data coordinates to SVG coordinates."""
        svg_x = _PLOT_LEFT + x * _PLOT_WIDTH
        svg_y = _PLOT_TOP + (1 - y) / (1 - self._y_min) * _PLOT_HEIGHT
        return round(svg_x, 1), round(svg_y, 1)

    @property
    def y_ticks(self) -> list[float]:
        """The values of the five ticks on the y axis."""
        return [self._y_min + (1 - self._y_min) * step / 4 for step in range(5)]


def _extract_line(points: list[Json], x_key: str, y_key: str) -> Line:
    return [(point[x_key], point[y_key]) for point in points]


def _describe_line(line: Line, x_name: str, y_name: str) -> str:
    """Return a sentence with the first, the middle and the last point of `line`."""
    points = dict.fromkeys(line[index] for index in (0, len(line) // 2, -1))
    return "; ".join(f"at {x_name} {x:.0%}, {y_name} is {y:.1%}" for x, y in points) + "."


def _build_per_class_chart(curves: dict[str, list[Json]]) -> Chart:
    lines = {name: _extract_line(points, "recall", "precision") for name, points in curves.items()}
    description = " ".join(
        f"{name}: {_describe_line(line, 'recall', 'precision')}" for name, line in lines.items()
    )
    title = "Precision and recall of the weakest classes"
    return Chart(title, "recall", "precision", lines, description)


def build_charts(summary: PredictionSummary) -> Iterator[Chart]:
    """Yield the precision curves and the reliability diagram, if `summary` has their data."""
    if summary.curves:
        x_key = "recall" if summary.is_multilabel else "coverage"
        line = _extract_line(summary.curves["overall"], x_key, "precision")
        description = _describe_line(line, x_key, "precision")
        yield Chart(f"Precision against {x_key}", x_key, "precision", {"": line}, description)
        if summary.curves["per_class"]:
            yield _build_per_class_chart(summary.curves["per_class"])
    if summary.reliability:
        line = _extract_line(summary.reliability, "probability", "accuracy")
        description = _describe_line(line, "a stated probability of", "the share right")
        yield Chart(
            "Reliability",
            "stated probability",
            "share right",
            {"": line},
            description,
            has_diagonal=True,
        )
