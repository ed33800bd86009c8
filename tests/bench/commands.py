"""Command lines for an nbdask job through each interface, and for the peers' scripts."""

import sys
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Job:
    """A call of the nbdask function `name`, with positional `inputs` and keyword `options`."""

    name: str
    inputs: tuple
    options: dict

    def build_cli_command(self):
        inputs = self.inputs
        options = self.options
        if self.name == "run":
            # The command takes a config file, here an empty one, where the function takes inputs.
            options = dict(zip(("train", "test"), inputs, strict=True)) | options
            inputs = ["/dev/null"]
        elif self.name == "sweep":
            options = {"test": inputs[1]} | options
            inputs = inputs[:1]
        elif self.name == "merge":
            (inputs,) = inputs
        flags = [_format_flag(name, value) for name, value in options.items()]
        return [sys.executable, "-m", "nbdask", self.name, *inputs, *flags, "--json"]

    def build_python_command(self):
        call = f"dict(nbdask.{self.name}(*{self.inputs!r}, **{self.options!r}))"
        if self.name == "explain":
            model = f"(model := nbdask.load({self.options['model']!r}))"
            call = f"dict({model}.explain(*{self.inputs!r}), features=model.features)"
        return [sys.executable, "-c", f"import json, nbdask; print(json.dumps({call}))"]

    def with_scheduler(self, address, worker_count=2):
        return replace(self, options=self.options | {"scheduler": address, "workers": worker_count})


def _format_flag(keyword, value):
    flag = "--" + keyword.rstrip("_").replace("_", "-")
    return flag if value is True else f"{flag}={value}"


def create_job(name, *inputs, **options):
    return Job(name, inputs, options)


def build_peer_command(function_name, *arguments):
    """Return the command line that calls MODULE.FUNCTION of the package `peers`."""
    needs_old_python = function_name.startswith("neighbors.run_topn")
    python = ".venv/knn-peer/bin/python" if needs_old_python else sys.executable
    return [python, "-m", "tests.bench.peers", function_name, *map(str, arguments)]
