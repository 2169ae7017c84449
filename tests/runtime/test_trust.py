import shutil

import pytest

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import UsageError
from tests.kit.folders import fingerprint, write

FILES = {".shepherd/config.toml": "", ".shepherd/host.py": "x", ".shepherd/tasks/a.py": "y"}


def test_consent_covers_config_and_code_and_leaves_the_workspace_alone(project):
    write(project, FILES | {".shepherd/notes.md": "", "main.py": "x"})
    before = fingerprint(project)
    assert not trust.is_trusted(project, ".shepherd/host.py", b"x")
    assert trust.grant(project) == list(FILES)
    assert trust.is_trusted(project, ".shepherd/host.py", b"x")
    assert trust.is_trusted(project, project / ".shepherd/tasks/a.py", b"y")
    assert fingerprint(project) == before


def test_consent_is_to_one_content_at_one_path_in_one_workspace(project):
    write(project, FILES)
    trust.grant(project)
    copy = shutil.copytree(project, project.with_name("copy"))
    assert not trust.is_trusted(project, ".shepherd/host.py", b"x ")
    assert not trust.is_trusted(project, ".shepherd/host.py", b"y")
    assert not trust.is_trusted(copy, ".shepherd/host.py", b"x")


def test_revoking_takes_it_back(project):
    write(project, FILES)
    trust.grant(project)
    assert trust.revoke(project)
    assert not trust.is_trusted(project, ".shepherd/host.py", b"x")
    assert not trust.revoke(project)


def test_consent_is_never_kept_where_the_project_could_bring_its_own(project, home, monkeypatch):
    monkeypatch.setenv("SHEPHERD_LS_HOME", str(project / "stores"))
    write(project, FILES)
    trust.grant(project)
    assert trust.is_trusted(project, ".shepherd/host.py", b"x")
    assert not (project / "stores").exists()
    monkeypatch.setenv("SHEPHERD_LS_HOME", str(home / "stores"))
    with pytest.raises(UsageError, match="SHEPHERD_LS_HOME"):
        trust.grant(home)


def test_a_circle_of_links_ends(project):
    write(project, FILES)
    (project / ".shepherd/loop").symlink_to(".")
    assert set(FILES) <= set(trust.covered(project))
