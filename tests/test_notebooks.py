from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
CASES = [(path, False) for path in NOTEBOOKS] + [
    (path, True) for path in NOTEBOOKS if "POSTGRES_URL" in path.read_text()
]


@pytest.mark.parametrize(("path", "on_postgres"), CASES, ids=lambda value: getattr(value, "stem", value))
def test_a_notebook_runs_to_its_end_and_shows_a_plot(path, on_postgres, request, monkeypatch):
    monkeypatch.delenv("POSTGRES_URL", raising=False)
    if on_postgres:
        monkeypatch.setenv("POSTGRES_URL", request.getfixturevalue("postgres").url)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)  # they would hold paths and timings
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert ("postgres" in str(outputs).lower()) >= on_postgres
