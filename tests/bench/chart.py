"""Draw the table: python -m tests.bench.chart docs/performance.md docs/performance.svg"""

import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def parse_accuracy_table(page):
    """Return {corpus: {tool: (accuracy, seconds)}} from cells such as "0.880 in 4.1 s"."""
    table = page[page.index("| Fit and predict |") :].split("\n\n")[0]
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    return {
        corpus: {
            row[0].replace("`", ""): tuple(map(float, row[column_index].split()[::2]))
            for row in rows
        }
        for column_index, corpus in enumerate(header[1:], 1)
    }


def draw_chart(corpora, path):
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nbdask", "font.size": 9})
    figure = Figure((10, 3.8), layout="constrained")
    for axes, (corpus, tools) in zip(
        figure.subplots(1, len(corpora)), corpora.items(), strict=True
    ):
        for tool, (accuracy, seconds) in tools.items():
            colour = "#2563a8" if tool.startswith("nbdask") else "#6b6b6b"
            axes.plot(seconds, accuracy, "o", color=colour)
            # Nearby points are labelled on opposite sides.
            y_offset = 7 if tool in ("nbdask --tune", "nbdask Naive Bayes") else -14
            placement = {"xytext": (0, y_offset), "textcoords": "offset points", "ha": "center"}
            axes.annotate(tool, (seconds, accuracy), color=colour, **placement)
        axes.set(title=corpus, xscale="log", xlim=(0.35, 200), ylabel="test accuracy")
        axes.set_xlabel("seconds to fit and predict")
        axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        axes.margins(y=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw_chart(parse_accuracy_table(Path(sys.argv[1]).read_text()), sys.argv[2])
