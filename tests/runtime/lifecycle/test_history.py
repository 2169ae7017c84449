"""Fork, revert, replay and resume."""

import json
import os
import random
import signal
import subprocess
import sys

import pytest

import shepherd_ls as sp
from tests.kit.folders import commit_all, fingerprint, git, write
from tests.kit.scripts import outputs, play, proposed, script, tools, until

LIST = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort"


def random_command(dice):
    a, b = ("/".join(dice.choices("pqr", k=dice.choice((1, 1, 2, 3)))) for _ in range(2))
    return dice.choice(
        [
            f"mkdir -p $(dirname {a}) && [ ! -L {a} ] && echo {dice.random()} >>{a}",
            f"rm -rf {a}",
            f"mv -T {a} {b}",
            f"chmod {dice.choice((700, 750, 755))} {a}",
            f"ln -sT nowhere {a}",
            f"rm -rf {a} && mkdir {a} && echo folder >{a}/q",
            f"rm -rf {a} && echo file >{a}",
        ]
    )


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("background", ["", "sleep 600 &"])
def test_a_fork_at_every_step_shows_the_tree_of_a_plain_folder(
    ws, project, tmp_path, backend, configure, seed, background
):
    configure(criu="off")
    dice, plain = random.Random(seed), tmp_path / "plain"
    for root in (project, plain):
        write(root, {"p/q/r": "1\n", "p/p": "2\n", "q": "3\n", "r/p/p": "4\n"})
    commands = [background, *(f"{random_command(dice)}; {random_command(dice)}" for _ in range(30))]
    run = play(ws, *commands)
    for command, step in zip(["", *commands[1:]], tools(run), strict=True):
        shell = ["bash", "-c", f"{{ :; {command}\n}} 2>/dev/null; {LIST}"]
        expected = subprocess.run(shell, cwd=plain, capture_output=True, text=True, check=False)
        assert outputs(run.fork(step.n, provider=script(LIST)))[-1] == expected.stdout, command
    run.proposal.accept()
    assert files_of(project) == files_of(plain)


def files_of(root):
    return {path: found[1] for path, found in fingerprint(root).items() if found[1] is not None}


def test_a_fork_gets_the_live_state_in_a_later_process_and_spares_its_parent(ws, project, backend):
    write(project, {"node_modules/old": "old\n", "sub/x": ""})
    run = play(
        ws,
        'echo pkg >node_modules/new; echo t >"$TMPDIR/t"; echo h >~/h; '
        "cd sub; V=v; f() { echo f; }",
        'rm -r ../node_modules "$TMPDIR/t"; cd ..; V=changed',
    )
    before = run.to_json()
    look = 'cat ../node_modules/* "$TMPDIR/t" ~/h; echo $V; f; touch mine'
    with sp.open(project) as later:
        forks = [later.get(run.id).fork(3, provider=script(look), wait=False) for _ in range(4)]
        for fork in forks:
            assert outputs(fork.wait())[-1].split() == ["pkg", "old", "t", "h", "v", "f"]
            assert (fork.parent, proposed(fork)) == (run.id, {"sub/mine": "added"})
            assert [step.id for step in fork.trace[:4]] == [step.id for step in run.trace[:4]]
    assert run.to_json() == before


def test_background_processes_go_on_between_steps_and_restart_in_a_fork(ws, backend, configure):
    configure(criu="off")
    writer = "while :; do echo $((++i)) >>log; sleep 0.01; done &"
    grows = "n=$(wc -l <log); until [ $(wc -l <log) -gt $((n + 3)) ]; do sleep 0.01; done"
    run = play(ws, f"touch log; {writer}", grows, grows)
    logs = [run.read("log", step.n).split() for step in tools(run)]
    assert len(logs[0]) < len(logs[1]) < len(logs[2])
    assert logs[2] == [b"%d" % n for n in range(1, len(logs[2]) + 1)]
    fork = run.fork(tools(run)[1].n, provider=script(grows))
    (restore,) = (step.payload for step in fork.trace if step.kind == "restore")
    assert restore.how == "restarted" and "while :" in restore.commands[0]
    assert fork.read("log").split()[: len(logs[1]) + 1] == [*logs[1], b"1"]


def test_revert_moves_the_proposal_and_the_steps_left_behind_can_be_returned_to(ws, project):
    run = play(ws, "touch a", "touch b")
    run.revert(3)
    assert (run.status, run.head, list(proposed(run))) == ("done", 7, ["a"])
    assert [step.n for step in run.trace if not step.active] == [4, 5, 6]
    run.revert(6)
    assert (sorted(proposed(run)), os.listdir(project)) == (["a", "b"], [])
    assert [step.n for step in run.trace if not step.active] == [7]


def test_revert_says_when_accepted_hunks_stay_and_undo_takes_them_out(ws, project):
    run = play(ws, "echo a >a", "echo b >b")
    run.proposal.accept(["b"])
    (warning,) = run.revert(3).to_json()["warnings"]
    assert "undo" in warning and (project / "b").exists()
    run.proposal.undo()
    assert os.listdir(project) == []


def test_a_running_run_is_reverted_from_outside_and_goes_on(ws, project):
    run = ws.start(
        prompt="Go.", provider=script("touch a; V=1", "touch b; V=2", "sleep 600", "ls; echo $V")
    )
    until(lambda: run.head == 8)
    with sp.open(project) as other:
        other.get(run.id).revert(3, "Not b.")
    assert outputs(run.wait()) == ["", "a\n1\n"]


def test_a_step_out_of_range_is_a_clear_error(ws):
    run = play(ws, "true")
    wrong = {-1: "steps 0 to 3", 4: "steps 0 to 3", "1": "by its number", None: "by its number"}
    for move in (run.fork, run.revert):
        for step, words in wrong.items():
            with pytest.raises(sp.UsageError, match=words):
                move(step)
    assert (len(ws.runs()), run.head) == (1, 3)


def test_replay_names_the_first_step_that_differs(ws, backend):
    steady = play(ws, "echo 1 >a", "false", "date +%N").replay()
    assert (steady.diverged_at, steady.status, proposed(steady)) == (None, "done", {"a": "added"})
    assert play(ws, "touch a", "date +%N >b", "date +%N >c").replay().diverged_at == 6
    assert ws.exec(["touch", "x"]).replay().diverged_at is None


def test_replay_onto_todays_files_refreshes_a_stale_proposal(ws, project):
    write(project, {"a": "x = old\n"})
    run = play(ws, "sed -i s/old/new/ a", "grep -q x a")
    write(project, {"a": "y = old\n"})
    assert run.proposal.files[0].state == "conflict"
    fresh = run.replay(refresh=True)
    assert fresh.diverged_at == 6
    fresh.proposal.accept()
    assert (project / "a").read_text() == "y = new\n"


def test_a_follow_up_starts_from_the_review_and_todays_files(ws, project):
    run = play(ws, "for f in taken refused noted; do echo 1 >$f; done; V=kept")
    hunks = {file.path: file.hunks[0].id for file in run.proposal.files}
    run.proposal.accept(["taken"])
    run.proposal.discard(["refused"])
    run.proposal.comment(hunks["noted"], "Use 2.")
    write(project, {"taken": "1\nmine\n"})
    run.resume("Go on.", provider=script("ls; cat taken; echo $V; echo 1 >refused; echo 2 >noted"))
    assert outputs(run)[-1].split() == ["noted", "taken", "1", "mine", "kept"]
    (news,) = (step.text for step in run.trace if step.kind == "follow_up")
    assert all(word in news for word in ("taken", "refused", "Use 2.", "Go on."))
    assert {f.path: f.state for f in run.proposal.files} == {
        "noted": "pending",
        "refused": "discarded",
    }


def test_a_finished_run_needs_a_prompt_and_a_running_one_cannot_be_resumed(ws):
    with pytest.raises(sp.UsageError, match="has finished"):
        play(ws, {"text": "Done."}).resume()
    with pytest.raises(sp.UsageError, match="still running"):
        ws.start(command=["sleep", "600"]).resume("More.")


def test_a_killed_run_shows_as_interrupted_and_resumes(ws, project):
    program = (
        "import shepherd_ls as sp; from tests.kit.scripts import play; "
        f"play(sp.open({str(project)!r}), 'touch a; V=1', 'touch b; sleep 600', 'echo $V >c')"
    )
    owner = subprocess.Popen([sys.executable, "-c", program])
    try:
        run = until(ws.runs)[0]
        until(lambda: run.head == 5)
        assert run.status == "running"
    finally:
        owner.send_signal(signal.SIGKILL)
        owner.wait()
    assert (run.status, list(proposed(run))) == ("interrupted", ["a"])
    assert (run.resume().status, run.read("c")) == ("done", b"1\n")


def test_stop_from_another_workspace_object_keeps_the_commands_work(ws, project):
    heard = []
    run = ws.start(command=["sh", "-c", "touch a; echo go; sleep 600"], listener=heard.append)
    until(lambda: any(getattr(event, "data", None) for event in heard))
    with sp.open(project) as other:
        assert other.get("latest").stop().status == "stopped"
    assert list(proposed(run)) == ["a"]


@pytest.mark.long
def test_a_thousand_tool_steps(ws):
    run = play(ws, *(f"echo {n} >>log; touch f{n % 7}" for n in range(1000)))
    assert (run.status, run.read("log").split()) == ("done", [b"%d" % n for n in range(1000)])
    fork = run.fork(tools(run)[499].n, provider=script("tail -1 log"))
    assert outputs(fork)[-1] == "499\n"


def test_try_keeps_nothing_and_can_take_a_step_some_hunks_or_todays_files(ws, project):
    run = play(ws, "echo a >a", "echo b >b")
    write(project, {"today": ""})
    before = run.to_json()

    def listed(**options):
        return run.try_(["sh", "-c", "ls; touch junk"], **options).output.decode().split()

    assert listed() == ["a", "b"]
    assert listed(step=3) == ["a"]
    assert listed(hunks=[run.proposal.files[1].hunks[0].id]) == ["b"]
    assert listed(hunks=[]) == []
    assert listed(merged=True) == ["a", "b", "today"]
    assert run.to_json() == before


def test_a_follow_up_tells_the_user_which_hunks_it_dropped_and_how_to_get_them_back(ws, project):
    write(project, {"a": "old\n", "b": "old\n"})
    run = play(ws, "echo new | tee a b")
    write(project, {"a": "mine\n"})
    before = run.head
    assert list(proposed(run.resume("More.", provider=script({"text": "Done."})))) == ["b"]
    (warning,) = run.summary().warnings
    assert "1 hunk in conflict with your files, in a," in warning
    assert f"fork {run.id} {before}`" in warning
    assert run.fork(before).read("a") == b"new\n"
    assert run.resume("More.", provider=script({"text": "Done."})).summary().warnings == []


def test_diffs_of_one_step_and_between_runs(ws):
    run = play(ws, "echo one >a", "echo two >a")
    assert b"-one\n+two\n" in run.diff(6)
    assert b"-two\n+three\n" in run.fork(3, provider=script("echo three >a")).diff(against=run)


def test_export_makes_a_commit_a_step_and_moves_nothing(ws, project):
    write(project, {"a": "1\n", "b": "1\n"})
    commit_all(project)
    write(project, {"b": "uncommitted\n"})
    run = play(ws, "echo 2 >a", "true", "rm a; mkdir a; echo 3 >a/c")
    head, status = git(project, "rev-parse", "HEAD"), git(project, "status", "--short")
    name = run.export_branch()
    subjects = git(project, "log", "--format=%s", f"main..{name}").splitlines()
    assert [subject.split(":")[0][:11] for subject in subjects] == [
        "Step 9",
        "Step 3",
        "Uncommitted",
    ]
    assert git(project, "show", f"{name}:a/c", f"{name}:b") == "3\nuncommitted\n"
    assert (git(project, "rev-parse", "HEAD"), git(project, "status", "--short")) == (head, status)
    with pytest.raises(sp.UsageError, match="exists already"):
        run.export_branch()
    lines = [json.loads(line) for line in run.export_jsonl().splitlines()]
    assert [line.get("n") for line in lines] == [None, *range(10)]
