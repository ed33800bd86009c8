"""Learn from a day's labelled rows, then score the day's partition.

    python jobs/nightly.py configs/nightly.toml [DATE] [--window DAYS] [--undo DAY]

Each night's model is made from the latest one before it, in its own directory. If the day's
labels are missing or fail a gate, the day is scored without them, and the job then fails. A rerun
skips what is done, and the exit codes are the command line's.
"""

import argparse
import os
import re
import sys
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import nbdask

#: How many days back to search for the base model.
LOOK_BACK_DAYS = 366
#: The default of --window for a model that cannot be updated, and is refitted each night.
REFIT_WINDOW_DAYS = 90


def get_training_days(model: nbdask.Result) -> set[date]:
    """Return the days of the model's training files. A file's day is the last date in its path."""
    dates_by_file = (re.findall(r"\d{4}-\d\d-\d\d", name) for name in model.counted)
    return {date.fromisoformat(dates[-1]) for dates in dates_by_file if dates}


@dataclass(frozen=True)
class NightlyJob:
    """The training and the scoring of one day."""

    config_path: str
    day: date
    window_days: int | None
    undo_days: set[date]

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of the config file, with hyphens in its keys."""
        with open(self.config_path, encoding="utf-8-sig") as file:
            content = tomllib.loads(file.read())
        return {key.replace("_", "-"): value for key, value in content.items()}

    def resolve_paths(self, key: str, days: Iterable[date]) -> list[str]:
        """Return the distinct paths of the config's `key`, with each of `days` as {date}."""
        config_directory = os.path.dirname(os.path.realpath(self.config_path))
        value = self.config.get(key, [])
        patterns = []
        for pattern in [value] if isinstance(value, str) else value:
            local_path = os.path.join(config_directory, os.path.expanduser(pattern))
            patterns.append(pattern if "://" in pattern else os.path.normpath(local_path))
        paths = (pattern.replace("{date}", str(day)) for day in days for pattern in patterns)
        return list(dict.fromkeys(paths))

    def find_model(self, days: Iterable[date]) -> nbdask.Result | None:
        """Return the model of the first of `days` that has one."""
        for model_directory in self.resolve_paths("model", days):
            with suppress(nbdask.NoModelError):
                return nbdask.inspect(model_directory)
        return None

    @property
    def training_options(self) -> Any:
        """The options for training, with a report path that the scoring will not overwrite."""
        options = {"config": self.config_path, "date": self.day}
        if report_paths := self.resolve_paths("report", [self.day]):
            options["report"] = f"{os.path.splitext(report_paths[0])[0]}-learning.html"
        return options

    def find_days_to_remove(self, base: nbdask.Result) -> tuple[set[date], set[date]]:
        """Return the days of `base` that are undone, and those that have left the window.

        The undone days include those that a previous attempt at this day's job removed.
        """
        if "{date}" not in str(self.config.get("train")):
            if self.window_days or self.undo_days:
                raise nbdask.OptionError("--window and --undo need {date} in the config's train.")
            return set(), set()
        base_days = get_training_days(base) - {self.day}
        for day in sorted(self.undo_days - base_days):
            print(f"Warning: {base.model} holds nothing of {day} to undo.", file=sys.stderr)
        window_days = self.window_days or (None if base.additive else REFIT_WINDOW_DAYS)
        expired_days = {
            day for day in base_days if window_days and (self.day - day).days >= window_days
        }
        undone_days = self.undo_days & base_days
        if previous_attempt := self.find_model([self.day]):
            undone_days |= base_days - get_training_days(previous_attempt) - expired_days
        return undone_days, expired_days

    def fit_days(self, days: set[date]) -> nbdask.Result:
        train_paths = self.resolve_paths("train", sorted(days))
        label_paths = self.resolve_paths("labels", sorted(days))
        return nbdask.fit(train_paths, labels=label_paths or None, **self.training_options)

    def remove_days(self, base: nbdask.Result, days: set[date]) -> nbdask.Result:
        """Make this day's model from `base` without `days`, and without this day's labels."""
        if not base.additive:
            return self.fit_days(get_training_days(base) - days)
        paths = self.resolve_paths("train", days)
        return nbdask.update((), labels=(), from_=base.model, remove=paths, **self.training_options)

    def train_model(
        self, base: nbdask.Result, removed_days: set[date], gate_model: nbdask.Result
    ) -> nbdask.Result:
        """Make this day's model from `base`, with this day's rows and without `removed_days`.

        An update checks the gates itself. Before a refit, `gate_model` must pass them.
        """
        if base.additive:
            paths = self.resolve_paths("train", sorted(removed_days))
            return nbdask.update(from_=base.model, remove=paths, **self.training_options)
        if self.config.get("min-accuracy") or self.config.get("min-macro-f1"):
            nbdask.evaluate(
                self.resolve_paths("train", [self.day]),
                labels=self.resolve_paths("labels", [self.day]) or None,
                model=gate_model.model,
                # Disable the gates that are meant for the scoring.
                max_unknown=1,
                max_shift=sys.maxsize,
                **self.training_options,
            )
        return self.fit_days((get_training_days(base) - removed_days) | {self.day})

    def score_partition(self, model: nbdask.Result) -> None:
        """Predict the day's partition. It has no labels, so the gates that need them are off."""
        options: Any = {
            "config": self.config_path,
            "date": self.day,
            "min_accuracy": 0,
            "min_macro_f1": 0,
        }
        print(nbdask.predict(model=model.model, **options))

    def run(self) -> None:
        """Train and score. If training fails, score with the latest model before raising."""
        base = self.find_model(self.day - timedelta(age) for age in range(1, LOOK_BACK_DAYS + 1))
        undone_days, expired_days = self.find_days_to_remove(base) if base else (set(), set())
        if not base or (undone_days and undone_days == get_training_days(base)):
            model = nbdask.fit(force=bool(self.undo_days), **self.training_options)
        else:
            if self.undo_days & undone_days:
                # Undo first, so that it persists if training fails, and precedes the gates.
                self.remove_days(base, undone_days)
            fallback = self.find_model([self.day]) or base
            try:
                model = self.train_model(base, undone_days | expired_days, fallback)
            except nbdask.GateError, nbdask.InputError:
                self.score_partition(fallback)
                raise
        print(model)
        self.score_partition(model)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config")
    parser.add_argument("date", nargs="?", type=date.fromisoformat, default=date.today())
    parser.add_argument("--window", type=int, metavar="DAYS", help="keep only this many days")
    parser.add_argument(
        "--undo",
        type=date.fromisoformat,
        action="append",
        default=[],
        metavar="DAY",
        help="remove an earlier day",
    )
    arguments = parser.parse_args()
    if any(day >= arguments.date for day in arguments.undo):
        parser.error(
            "--undo takes an earlier day. To undo the latest, remove its model's directory."
        )
    if arguments.window is not None and arguments.window < 1:
        parser.error("--window takes at least one day.")
    try:
        NightlyJob(arguments.config, arguments.date, arguments.window, set(arguments.undo)).run()
    except nbdask.NbdaskError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except (FileNotFoundError, tomllib.TOMLDecodeError) as error:
        parser.error(f"cannot read the config: {error}")


if __name__ == "__main__":
    main()
