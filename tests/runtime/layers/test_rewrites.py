from tests.kit.scripts import outputs, play

WRITE = "head -c 2000000 /dev/zero >large"


def stored(ws):
    return ws.store.query("SELECT TOTAL(bytes) FROM layers")[0][0] // 2_000_000


def test_a_large_file_that_is_written_again_unchanged_is_stored_once(ws, backend):
    run = play(ws, *[f"sleep 0.01; {WRITE}"] * 4)
    assert (stored(ws), len(run.read("large"))) == (1, 2_000_000)
    run = play(ws, WRITE, "printf x | dd of=large conv=notrunc")
    assert run.read("large")[:2] == b"x\0"


def test_a_rewritten_output_stays_newer_than_its_source(ws, backend):
    run = play(ws, WRITE, "sleep 0.01; touch source", f"sleep 0.01; {WRITE}", "ls -t")
    assert outputs(run)[-1].split() == ["large", "source"]
