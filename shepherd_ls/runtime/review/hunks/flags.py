"""Files that something runs or obeys without being asked, so each needs a yes of its own."""

from __future__ import annotations

import os
import posixpath
import re
import unicodedata

from shepherd_ls.runtime.layers.ignore import is_git

_FOLDERS = """
    .vscode .idea .zed .helix .fleet .vim .nvim .run .devcontainer .direnv
    .husky .githooks .git-hooks .hooks .lefthook .hg .jj .svn
    .circleci .buildkite .woodpecker .ci .gitlab .github/workflows .github/actions .github/hooks
    .gitea/workflows .forgejo/workflows .github/instructions .github/agents
    .shepherd .claude .cursor .codex .gemini .windsurf .continue .roo .kiro .clinerules .opencode
    .cargo .mise .config/mise .yarn/plugins .yarn/releases sitecustomize usercustomize
"""
_NAMES = r"""
    \.(n?vimrc|gvimrc|exrc|lvimrc|nvim\.lua|lazy\.lua|neoconf\.json|dir-locals(-2)?\.el)
    | .*\.(code-workspace|sublime-project|pth)
    | \.envrc(\..*)? | \.autoenv.* | \.?mise(\..*)?\.toml | \.rtx\.toml | \.rvmrc
    | \.(bashrc|bash_profile|bash_login|profile|zshrc|zshenv|zprofile|gdbinit|lldbinit|pdbrc)
    | \.(gitconfig|gitmodules|npmrc|yarnrc|yarnrc\.yml|pnpmfile\.cjs|rprofile)
    | \.pre-commit-config\.ya?ml | \.?lefthook(-local)?\.(ya?ml|toml|json) | \.huskyrc.*
    | \.(gitlab-ci|travis|drone|woodpecker|cirrus|gitpod|appveyor|readthedocs)\.ya?ml
    | (azure|bitbucket)-pipelines\.ya?ml | jenkinsfile | \.devcontainer\.json
    | \.mcp\.json | \.cursorrules | \.windsurfrules | \.clinerules | \.aider\.conf\.yml
    | opencode\.jsonc? | (site|user)customize\.py
"""
_FLAGGED = re.compile(
    rf"(.*/)?(({'|'.join(map(re.escape, _FOLDERS.split()))})(/.*)? | {_NAMES} | \.github)",
    re.VERBOSE | re.DOTALL,
)


def runs_by_itself(path: str) -> bool:
    # Some file systems ignore case, compatibility forms and invisible characters.
    if not path.isascii():
        path = unicodedata.normalize("NFKC", path)
        path = "".join(c for c in path if unicodedata.category(c) != "Cf")
    return _FLAGGED.fullmatch(path.casefold()) is not None


def leads_away(path: str, target: bytes) -> bool:
    """Whether a link may lead out of the workspace, into `.git` or to a flagged file."""
    way = os.fsdecode(target)
    end = posixpath.normpath(posixpath.join(posixpath.dirname(path), way))
    # After a name, which may be a link itself, nobody can tell where `..` leads.
    names = re.sub(r"^(\.\.?/+)*", "", way + "/").split("/")
    return (
        end.startswith("/")
        or ".." in (*names, *end.split("/"))
        or any(map(is_git, end.split("/")))
        or runs_by_itself(end)
    )
