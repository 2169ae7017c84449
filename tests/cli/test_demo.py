from tests.kit.cli import shepherd
from tests.kit.folders import fingerprint


def test_the_demo_proves_its_claims_and_leaves_nothing_behind(project, home):
    out = shepherd(project, "demo", env={"TMPDIR": str(project)}).out
    assert out.count("✓") == 3 and "✗" not in out
    assert "scripted" in out and "FAILED (failures=1)" in out and "+    share, rest" in out
    assert fingerprint(project) == fingerprint(home) == {}
