"""Markdown tables of figures and their ratios."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

#: A case's figures by column title. A figure that could not be measured is absent.
Figures = Mapping[str, float]


@dataclass(frozen=True)
class Ratio:
    title: str
    numerator: str
    denominator: str

    def of(self, figures: Figures) -> float | None:
        if self.numerator not in figures or self.denominator not in figures:
            return None
        return figures[self.numerator] / figures[self.denominator]


def figure_text(value: float | None) -> str:
    if value is None:
        return "failed"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def ratio_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def mean_ratio(ratio: Ratio, rows: Mapping[str, Figures]) -> float | None:
    """None unless every case has the ratio: a mean over the survivors would flatter."""
    values = [value for figures in rows.values() if (value := ratio.of(figures)) is not None]
    return statistics.geometric_mean(values) if len(values) == len(rows) else None


def markdown(title: str, columns: Sequence[str], ratios: Sequence[Ratio], rows: Mapping[str, Figures]) -> str:
    header = ["model", *columns, *(ratio.title for ratio in ratios)]
    lines = [header, ["---"] * len(header)]
    for name, figures in rows.items():
        cells = [figure_text(figures.get(column)) for column in columns]
        lines.append([name, *cells, *(ratio_text(ratio.of(figures)) for ratio in ratios)])
    if ratios and len(rows) > 1:
        lines.append(["geometric mean", *[""] * len(columns), *(ratio_text(mean_ratio(r, rows)) for r in ratios)])
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
