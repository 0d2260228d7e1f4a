"""Execute the notebooks, and rewrite them with their new outputs.

    python notebooks/run.py [--quick] [NOTEBOOK ...]

With --quick they take fewer draws, and no notebook is rewritten.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

SECONDS_PER_CELL = 900


def execute(path: Path, quick: bool) -> nbformat.NotebookNode:
    """Return the notebook, executed in an empty folder. A cell that fails raises."""
    notebook = nbformat.read(path, as_version=4)
    environment = os.environ | {"BAYES_SURV_QUICK": "1" if quick else ""}
    # Any backend but the kernel's own would leave the figures out.
    environment.pop("MPLBACKEND", None)
    client = NotebookClient(
        notebook, timeout=SECONDS_PER_CELL, record_timing=False, store_widget_state=False
    )
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder, env=environment)
    return notebook


def move_warnings_to_terminal(notebook: nbformat.NotebookNode) -> None:
    """Print what the cells wrote to standard error, and take it out: it names local paths."""
    for cell in notebook.cells:
        for output in [own for own in cell.get("outputs", ()) if own.get("name") == "stderr"]:
            print(output.text, end="", file=sys.stderr)
            cell.outputs.remove(output)


def main() -> None:
    """Run the notebooks that the command line names, or else all."""
    parser = argparse.ArgumentParser(description="Execute the notebooks, and rewrite them.")
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--quick", action="store_true", help="take fewer draws, and write nothing")
    arguments = parser.parse_args()
    for path in arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        notebook = execute(path, arguments.quick)
        move_warnings_to_terminal(notebook)
        if not arguments.quick:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
