"""Which paths of a command are respelled. In each script, `@` stands for the work folder."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shepherd_ls.runtime.jail.clone import redirection
from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.clone.translation import Respelled

SPELLING = Spelling({"/tmp": "@/tmp", "/my app": "@/my app"}, {"@/": "/"})


def respelled(script):
    return Respelled([script.replace("@", "")], SPELLING, scripts=True)


@pytest.mark.parametrize(
    "script",
    [
        "cd '@/my app' && cat @/tmp/a >@/tmp/b 2>>\"@/tmp/c d\" <@/tmp/e # not /tmp/f",
        "cc -I@/tmp/a --out=@/tmp/b -Wl,-rpath,@/tmp/c file://@/tmp/d",
        "grep -rn -A 3 --include '*.py' /tmp/a @/tmp/b; grep -e /tmp/a -f @/tmp/b @/tmp/c",
        "grep -- /tmp/a @/tmp/b; grep --regexp=/tmp/a @/tmp/b; rg -g '*.c' /tmp/a @/tmp/b",
        "sed -i '' s,/tmp/a,/tmp/b, @/tmp/c; sed -ne '\\|/tmp/a|p' -e 's#x#/tmp/b#' @/tmp/c",
        "awk -F : '$1 == \"/tmp/a\"' @/tmp/b; jq --arg d /tmp/a '.d = \"/tmp/b\"' @/tmp/c",
        "if LC_ALL=C timeout 5 grep -q /tmp/a @/tmp/b; then echo /tmp/c >@/tmp/d; fi",
        "find @/tmp/a -path '@/tmp/a/*' -exec sed -i s,/tmp/b,x, {} +",
        "git -C @/tmp/a commit -am '/tmp/b is gone' @/tmp/c; git log -S/tmp/a; git grep /tmp/a",
        'echo "in /tmp/a: $(ls @/tmp/a | grep /tmp/b) `cat @/tmp/c`" | tee @/tmp/d',
        "diff <(echo /tmp/a) <(sort @/tmp/b); (cd @/tmp; echo $((1 << 2)) /tmp/c)",
        "cat <<'A'; cat <<-B\nit's /tmp/b $(ls /tmp)\nA\n\t/tmp $(ls @/tmp)\n\tB\nls @/tmp",
        "git commit -m \"$(cat <<'E'\nDon't use /tmp/a)\nE\n)\" @/tmp/b; cat <<</tmp/c",
        'sh -c "grep \\"/tmp/a\\" @/tmp/b && bash -ec \'echo /tmp/c >@/tmp/d\'"',
        "eval 'cd @/tmp; echo '\\''/tmp/a'\\''' >@/tmp/log; sh <<E\necho /tmp/a >@/tmp/b\nE",
        'A=@/tmp/a B=/tmp/b; export C="-I@/tmp/c -L@/tmp/d"; grep "${B}" $A',
        '[ "$PWD" = @/tmp ] && [[ $(cat @/tmp/a) == /tmp/b ]] && test -d @/tmp/c',
    ],
)
@pytest.mark.parametrize("broker", [True, False])
def test_files_are_respelled_and_text_is_not(script, broker, monkeypatch):
    monkeypatch.setattr(redirection, "POSSIBLE", broker)
    command = respelled(script)
    assert (command.words, command.notice()) == ([script], b"")


@pytest.mark.parametrize(
    "script",
    [
        "python -c 'open(\"@/tmp/a\")'",
        "node <<E\nfs.statSync('@/tmp/a')\nE",
        "echo @/tmp/a | sort | xargs cat",
        "awk '{ print > \"@/tmp/a\" }'",
        "sed -n 'w @/tmp/a'",
        "A=@/tmp/a; mkdir $A; echo $A",
        "export A='see @/tmp/a'",
        "cp --parents @/tmp/a .",
    ],
)
def test_what_may_be_either_is_left_to_the_broker_or_else_announced(script, monkeypatch):
    monkeypatch.setattr(redirection, "POSSIBLE", True)
    command = respelled(script)
    assert (command.words, command.notice()) == ([script.replace("@", "")], b"")
    assert command.redirected
    monkeypatch.setattr(redirection, "POSSIBLE", False)
    command = respelled(script)
    assert command.words == [script]
    assert b"/tmp/a in the inline program was translated" in command.notice()


def test_a_command_that_only_names_files_is_not_slowed_by_redirection():
    assert not respelled("cd '/my app' && pytest >/tmp/log").redirected


PIECES = [*" \n\\'\"`()|&;<>#$={}", "$(", "<<", "<<-E", "\nE\n", "/tmp", "é", "\udcff", " -c "]
PIECES += ["sh", "eval ", "grep ", "sed ", "echo ", "git ", "-m", "-e", "for ", "[ ", "x", "$'"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.integers(1, 600))
def test_any_text_comes_through_with_nothing_but_paths_changed(text, times):
    for script in (f"{text} /tmp", text[:4] * times + " /tmp"):
        assert respelled(script).words[0].replace("@", "") == script
