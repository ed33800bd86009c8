"""demo: copy the packaged sample data and its config into a directory."""

from importlib.resources import files
from pathlib import Path

from nbdask.errors import OptionError


def write_sample(directory: str) -> Path:
    """Copy the sample into `directory` without overwriting a file, and return its config's path."""
    contents = {
        Path(directory, file.name): file.read_bytes()
        for file in files("nbdask").joinpath("sample").iterdir()
    }
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise OptionError(
                    f"{path} is not the demo's own file, so it stays as it is. Give the demo "
                    "another directory, or run an edited demo with `nbdask run`."
                )
        for path, content in contents.items():
            if not path.exists():
                path.write_bytes(content)
    except OSError as error:
        raise OptionError(f"Cannot write the demo to {directory}: {error.strerror}.") from None
    return Path(directory, "demo.toml")
