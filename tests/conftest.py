import gc
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SERVICES = ("ANTHROPIC_", "OPENAI_", "AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "CLOUD_ML_", "AZURE_")
AGENTS = ("CLAUDE", "CODEX_", "OPENCODE_")

pytest_plugins = [
    "tests.kit.agents",
    "tests.kit.chat",
    "tests.kit.messages",
    "tests.kit.owners",
    "tests.kit.site",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """The SDKs are millions of objects, which the collector would walk again and again."""
    gc.set_threshold(50_000)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests often wait for the disk or for another process, and a further worker fills the gaps."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch) -> Path:
    """A scratch home and store, and no way to a hosted model."""
    for name in list(os.environ):
        if name.startswith((*SERVICES, *AGENTS, "XDG_", "GIT_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # With no other credential, the clouds' SDKs would ask the machine's metadata service for one.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SHEPHERD_LS_HOME", str(folder / "stores"))
    for name in ("SHEPHERD_LS_BACKEND", "SHEPHERD_LS_CRIU"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture(params=["overlay", "clone"] if sys.platform == "linux" else ["clone"])
def backend(request, home, monkeypatch) -> str:
    """Runs the test once on each backend."""
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", request.param)
    return request.param


@pytest.fixture
def project(tmp_path) -> Path:
    """An empty folder to use as the workspace."""
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def ws(project):
    import shepherd_ls as sp

    with sp.open(project) as workspace:
        yield workspace


@pytest.fixture
def configure(home):
    """Write the user's settings."""

    def write(**values):
        from shepherd_ls.runtime.settings import config_home

        config_home().mkdir(parents=True, exist_ok=True)
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        (config_home() / "config.toml").write_text("".join(lines))

    return write


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI every program is installed, so a skip there hides a missing install step."""
    report = yield
    optional = item.get_closest_marker("host_dependent")
    if report.skipped and os.environ.get("CI") == "true" and not optional:
        report.outcome, report.longrepr = "failed", f"A skip is a failure in CI: {report.longrepr}"
    return report
