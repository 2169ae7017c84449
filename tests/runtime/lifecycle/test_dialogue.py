"""Questions, a change of task, and forks with other words."""

import pytest

import shepherd_ls as sp
from tests.kit.folders import write
from tests.kit.messages import say, unmarked
from tests.kit.scripts import outputs, play, proposed, script, until

ASK = {"tool": "ask_user", "input": {"question": "Which?", "options": ["Red", "Blue"]}}
DONE = {"text": "Done."}


def waiting(ws, *turns):
    run = ws.start(prompt="Paint it.", provider=script(*turns), attended=True)
    until(lambda: run.status == "waiting")
    return run


def test_a_question_waits_for_its_answer_and_a_replay_does_not_ask_again(ws):
    run = waiting(ws, ASK, DONE)
    assert run.summary().waiting == {"effect": "ask_user", "input": ASK["input"]}
    with pytest.raises(sp.UsageError, match="asked a question"):
        run.approve()
    with pytest.raises(sp.UsageError, match="empty"):
        run.answer(" ")
    assert outputs(run.answer("Green\nor teal").wait()) == ["Green\nor teal"]
    again = run.replay()
    assert (outputs(again), again.diverged_at) == (["Green\nor teal"], None)
    with pytest.raises(sp.UsageError, match="waits for no answer"):
        run.answer("Late")


def test_a_question_that_nobody_answers_is_left_to_the_agent(ws):
    bad = {"tool": "ask_user", "input": {"question": "Which?", "options": "Red"}}
    unattended, misfit = outputs(play(ws, ASK, bad))
    assert "assumed" in unattended and "list" in misfit
    assert "leaves this to you" in outputs(waiting(ws, ASK).deny().wait())[0]
    stopped = waiting(ws, ASK, "touch after").stop()
    assert (stopped.status, stopped.summary().waiting) == ("stopped", None)
    assert proposed(stopped.resume()) == {"after": "added"}


def test_a_plan_goes_ahead_under_the_new_grants_and_its_earlier_steps_keep_the_old(ws, backend):
    run = ws.run("ask", prompt="Plan it.", provider=script("touch early", {"text": "A plan."}))
    planned = run.head
    run.resume(task="edit", provider=script("touch made", DONE))
    assert (proposed(run), run.summary().task) == ({"made": "added"}, "edit")
    assert "read and write the whole workspace" in run.step(planned + 1).text

    earlier = run.fork(planned, "Try.", provider=script("touch no"))
    assert (proposed(earlier), earlier.summary().task) == ({}, "ask")
    assert "yes" in proposed(run.fork(run.head, "More.", provider=script("touch yes")))
    assert proposed(run.revert(planned).resume("Try.", provider=script("touch no"))) == {}


def test_the_new_task_decides_the_result_and_a_wrong_one_changes_nothing(ws, project):
    tasks = "import shepherd_ls as sp\n@sp.task\ndef tally(n: int) -> int:\n    'Count.'\n"
    write(project, {".shepherd/tasks.py": tasks})
    run = play(ws, DONE)
    for wrong, words in [
        ({"task": "nope"}, "no task named"),
        ({"task": "tally"}, "needs n"),
        ({"args": {"n": 1}}, "Arguments go with a task"),
    ]:
        with pytest.raises(sp.UsageError, match=words):
            run.resume(**wrong)
    assert (run.status, run.head) == ("done", 1)
    assert run.resume(task="tally", args={"n": "2"}, provider=script({"text": "7"})).result == 7


@pytest.mark.long
def test_an_edited_prompt_forks_with_the_old_words_gone_and_all_else_kept(ws, project, api):
    write(project, {"a.txt": "then\n"})
    api.turns = [say("One."), say("Two.")]
    run = ws.run(prompt="Paint it red.", context={"path": "a.txt"}).resume("Now add stripes.")
    first, second = (unmarked(each) for each in api.requests)
    write(project, {"a.txt": "now\n"})

    fork = run.fork(2, "Now add dots.", replace=True)
    assert str(unmarked(api.requests[-1])) == str(second).replace("stripes", "dots")
    fork = run.fork(0, "Paint it blue.", replace=True, detach=True)
    assert str(unmarked(api.requests[-1])) == str(first).replace("it red", "it blue")
    assert (fork.parent, fork.read("a.txt"), fork.status) == (run.id, b"then\n", "done")
    with pytest.raises(sp.UsageError, match="not a prompt of yours"):
        run.fork(1, "Words", replace=True)
