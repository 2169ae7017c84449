import os
import subprocess
import sys

import pytest

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.settings import Settings, config_home, load_settings
from tests.kit.folders import write

FILE = ".shepherd/config.toml"


def refusal(project):
    with pytest.raises(UsageError) as caught:
        load_settings(project)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_without_files_the_defaults_hold_and_pydantic_stays_unloaded(project):
    assert load_settings(project) == Settings()
    code = (
        "import pathlib, sys; from shepherd_ls.runtime.settings import load_settings;"
        "load_settings(pathlib.Path.cwd()); print('pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project) == b"False\n"


def test_the_project_follows_the_user_and_the_environment_follows_both(project, monkeypatch):
    user = 'model = "a"\nmax_turns = 500\nbackend = "overlay"\nnetwork = ["example.org"]'
    write(config_home(), {"config.toml": user})
    write(project, {FILE: 'model = "b"\nmax_turns = 300'})
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", "clone")
    monkeypatch.setenv("SHEPHERD_LS_CRIU", "off")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    assert load_settings(project) == Settings(
        model="b",
        max_turns=300,
        backend="clone",
        criu="off",
        base_url="http://127.0.0.1:9",
        network=("example.org",),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(project, encoding, ending):
    write(project, {FILE: f'model = "é"{ending}max_turns = 3{ending}'.encode(encoding)})
    assert load_settings(project) == Settings(model="é", max_turns=3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('modle = "x"', "Did you mean model?"),
        ('max_turns = "many"', "max_turns should be a valid integer"),
        ("max_turns = true", "max_turns should be a valid integer"),
        ("max_turns = 0", "more than 0"),
        ("max_seconds = nan", "finite"),
        ("model = 2020-01-01", "model should be a valid string"),
        ('backend = "docker"', "'auto', 'overlay' or 'clone'"),
        ('network = "example.org"', "network should be a valid array"),
        ('network = ["https://example.org/"]', "should name hosts"),
        ('base_url = "localhost"', "http://"),
        ("model = ", "not valid TOML"),
        (b'model = "\xe9"', "Save it as UTF-8"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_path_and_the_cure(project, text, words):
    write(project, {FILE: text})
    message = refusal(project)
    assert str(project / FILE) in message and words in message


def test_a_bad_backend_variable_is_named(project, monkeypatch):
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", "docker")
    assert "SHEPHERD_LS_BACKEND" in refusal(project)


@pytest.mark.parametrize(
    "line",
    [
        'network = ["example.org"]',
        'toolchain = ["/opt"]',
        'pass_env = ["TOKEN"]',
        'env = { A = "b" }',
        'backend = "clone"',
        'criu = "./criu"',
        'base_url = "http://127.0.0.1:9"',
        "max_turns = 201",
        "max_seconds = 1e6",
    ],
)
def test_loosening_needs_consent_to_that_very_content(project, line):
    write(project, {FILE: line})
    assert "shepherd-ls trust" in refusal(project)
    trust.grant(project)
    assert load_settings(project) != Settings()
    write(project, {FILE: line + "\n# changed"})
    assert line.split()[0] in refusal(project)


def test_a_fifo_is_refused_and_not_waited_for(project):
    (project / ".shepherd").mkdir()
    os.mkfifo(project / FILE)
    assert "not a regular file" in refusal(project)
