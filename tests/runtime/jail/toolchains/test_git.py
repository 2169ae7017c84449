"""The user's Git in the jail: as outside, but for credentials and signing."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import shepherd_ls as sp
from tests.kit import hosts
from tests.kit.folders import commit_all, fingerprint, git, write
from tests.kit.scripts import outputs, play, proposed, script

IDENTITY = "[user]\nname = Ada Lovelace\nemail = ada@example.invalid\n"


@pytest.fixture(autouse=True)
def needs_git():
    if not shutil.which("git"):
        pytest.skip("git is not on PATH")


def test_identity_and_settings_come_along_and_a_tests_own_win(project, home, ws, backend):
    write(
        home,
        {
            ".gitconfig": f'{IDENTITY}[includeIf "gitdir:{project}/"]\npath = work.inc\n'
            '[alias]\nwho = "log -1 --format=\'%an <%ae>\' # \\"x\\""\n'
            "me = log -1 --format='%an <%ae>'\n[init]\ndefaultBranch = trunk\n",
            "work.inc": "[user]\nemail = ada@work.invalid\n",
            ".config/git/ignore": "*.note\n",
        },
    )
    write(project, {"a": "a\n"})
    commit_all(project)
    write(project, {"my.note": "n\n"})
    before = (home / ".gitconfig").read_bytes()
    run = play(
        ws,
        "git commit -q --allow-empty -m Mine && git me && git status --short",
        "cd $TMPDIR && git init -q own && cd own && git config user.name Tester && "
        "git commit -q --allow-empty -m Own && git log --format=%an && git branch --show-current",
        "git config --global user.name Changed && git config --global user.name",
        "git config --global user.name; git config alias.who",
    )
    assert outputs(run) == [
        "Ada Lovelace <ada@work.invalid>\n",
        "Tester\ntrunk\n",
        "Changed\n",
        "Changed\nlog -1 --format='%an <%ae>' # \"x\"\n",
    ]
    assert (home / ".gitconfig").read_bytes() == before


def test_no_credential_comes_along_and_signing_never_blocks(project, home, ws, backend):
    secrets = (
        '[credential]\nhelper = "!echo password=FAKE1"\n[github]\ntoken = FAKE2\n'
        '[url "https://FAKE3@example.invalid/"]\ninsteadOf = https://example.invalid/\n'
        '[http "https://example.invalid/"]\nextraHeader = X-Key: FAKE4\n'
        "[http]\nproxy = http://me:FAKE5@proxy.invalid\n[sendemail]\nsmtpPass = FAKE6\n"
        '[remote "origin"]\nurl = https://me:FAKE7@example.invalid/a.git\n'
        "[alias]\napi = !curl -H 'Authorization: Bearer FAKE8'\n"
        "[commit]\ngpgSign = true\n[tag]\ngpgSign = true\n[gpg]\nprogram = false\n"
    )
    write(home, {".gitconfig": IDENTITY + secrets, ".git-credentials": "https://me:FAKE9@x\n"})
    for folder in (project / "nested", project):
        write(folder, {"a": "a\n"})
        git(folder, "init", "-q")
        with open(folder / ".git/config", "a") as config:
            config.write(secrets)
    before = fingerprint(project)
    run = play(
        ws,
        "git config --list; cat ~/.git* .git/config nested/.git/config; env",
        "git add a && git commit -qm A && git tag -m V v1 && git remote get-url origin",
    )
    assert "Ada" in outputs(run)[0] and "FAKE" not in outputs(run)[0]
    assert outputs(run)[1] == "https://example.invalid/a.git\n"
    assert fingerprint(project) == before


def test_global_filters_attributes_and_line_endings_apply(project, home, ws, backend):
    settings = "[core]\nautocrlf = true\nattributesFile = ~/attributes\n"
    settings += '[filter "case"]\nclean = tr a-z A-Z\nsmudge = tr A-Z a-z\nrequired\n'
    write(home, {".gitconfig": settings, "attributes": "*.low filter=case -text\n"})
    write(project, {"dos.txt": b"a\r\nb\r\n", "x.low": "quiet\n"})
    commit_all(project)
    run = play(
        ws,
        "touch * && git status --short && rm * && git checkout -q . && git show :x.low",
        "git commit -q --allow-empty -m M && git log -1 --format=%an",
    )
    assert outputs(run) == ["QUIET\n", "Agent\n"]
    assert proposed(run) == {}


@pytest.mark.parametrize("relative", [False, True])
def test_borrowed_objects_are_read_and_nothing_else_of_the_lender(tmp_path, backend, relative):
    first, second, third = (tmp_path.resolve() / name for name in ("first", "second", "third"))
    write(first, {"a": "CONTENT\n"})
    commit_all(first)
    git(tmp_path, "clone", "-q", "--shared", first, second)
    git(tmp_path, "clone", "-q", "--shared", second, third)
    lender = "../../../second/.git/objects" if relative else f"{second}/.git/objects"
    write(third, {".git/objects/info/alternates": f"{lender}\n{first}\n"})
    with sp.open(third) as ws:
        run = play(ws, "git show HEAD:a 2>/dev/null", f"cat {first}/a {first}/.git/config")
    assert outputs(run)[0] == "CONTENT\n"
    assert "CONTENT" not in outputs(run)[1] and "[core]" not in outputs(run)[1]


LFS = """
set -e
git config --global user.name Ada; git config --global user.email ada@example.invalid
git lfs install --skip-repo; git init -q -b main project; cd project
git lfs track '*.bin'; echo first >data.bin; git add .; git commit -qm Start
shepherd() { "$0" -m shepherd_ls "$@"; }
shepherd exec -- sh -ec 'echo edit >data.bin; git checkout -q data.bin; git status -s >status'
shepherd diff latest >../checkout.patch
shepherd exec -- sh -ec 'echo second >data.bin; git commit -qam Second'
shepherd export latest --format commits --branch made
git show made:data.bin | git lfs smudge >../exported
shepherd exec -- sh -c 'echo third >data.bin'
shepherd accept latest --commit
git show HEAD:data.bin >../pointer; git lfs smudge <../pointer >../committed
git status -s >../status
"""


@pytest.mark.long
def test_git_lfs_works_for_an_ordinary_user(backend, monkeypatch):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not on PATH")
    with tempfile.TemporaryDirectory() as name:
        (home := Path(name).resolve()).chmod(0o777)
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("SHEPHERD_LS_HOME", str(home / "stores"))
        command = [*(hosts.on("user") if sys.platform == "linux" else ()), "sh", "-c", LFS]
        done = subprocess.run(
            [*command, sys.executable], cwd=home, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        patch = (home / "checkout.patch").read_text()
        assert "status" in patch and "data.bin" not in patch
        assert (home / "exported").read_text() == "second\n"
        assert (home / "pointer").read_text().startswith("version https://git-lfs")
        assert (home / "committed").read_text() == "third\n"
        assert (home / "status").read_text() == ""


def test_git_lfs_works_where_the_repository_is_read_only(project, ws, backend):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not on PATH")
    git(project, "lfs", "install", "--skip-repo")
    write(project, {".gitattributes": "*.bin filter=lfs\n", "a.bin": "a\n"})
    commit_all(project)
    write(project, {"a.bin": "b\n"})
    run = ws.run("ask", prompt="What changed?", provider=script("git status --short"))
    assert outputs(run) == [" M a.bin\n"]


def test_a_pack_that_git_only_touches_is_not_stored(project, ws, backend):
    write(project, {"a": "a\n"})
    commit_all(project)
    git(project, "gc", "-q")
    touch = "cp a b && git add b && find .git/objects -name '*.pack' -newer .git/HEAD | wc -l"
    run = play(ws, "touch .git/HEAD; sleep 1", touch, "git commit -qm B && git fsck")
    assert [each.strip() for each in outputs(run)] == ["", "1", ""]
    layers = ws.layer_store.flatten(run.log.snapshots(run.step())[1].tree().layers)
    assert not [path for path in layers if path.endswith(".pack")]
