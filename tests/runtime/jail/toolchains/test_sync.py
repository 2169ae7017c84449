import pytest

from shepherd_ls.runtime.jail.toolchains.sync import sync_advice
from tests.kit.folders import write


@pytest.mark.parametrize(
    ("others", "changed", "advice"),
    [
        ("", "pyproject.toml uv.lock", ["uv sync"]),
        ("poetry.lock", "pyproject.toml", ["poetry install"]),
        ("", "pyproject.toml main.py Cargo.toml go.mod", []),
        ("pnpm-lock.yaml", "apps/a/package.json apps/b/package.json", ["pnpm install"]),
        ("", "web/package.json", ["(cd web && npm install)"]),
        ("", "$(x)/requirements-dev.txt", ["(cd '$(x)' && pip install -r requirements-dev.txt)"]),
    ],
)
def test_a_changed_manifest_names_the_command_of_its_own_tool(project, others, changed, advice):
    write(project, dict.fromkeys(f"{others} {changed}".split(), ""))
    assert sync_advice(project, changed.split()) == advice


def test_a_deleted_manifest_needs_no_command(project):
    assert sync_advice(project, ["package.json"]) == []
