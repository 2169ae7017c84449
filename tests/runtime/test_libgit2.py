import os
import subprocess
import sys

from tests.kit.folders import commit_all, git, write

PROGRAM = """
import os, shepherd_ls as sp
with sp.open(".") as ws:
    run = ws.exec(["sed", "-i", "s/[15]/changed/", "a"])
    print(len(run.proposal.files[0].hunks), run.export_branch("made"), os.environ["SSL_CERT_DIR"])
"""


def test_a_host_with_no_certificates_can_review_and_export(project):
    write(project, {"a": "1\n2\n3\n4\n5\n"})
    commit_all(project)
    env = os.environ | {"SSL_CERT_FILE": "/missing", "SSL_CERT_DIR": "/missing"}
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=project, env=env)
    assert said == b"2 made /missing\n"
    assert git(project, "show", "made:a") == "changed\n2\n3\n4\nchanged\n"
