import shepherd_ls as sp


@sp.task
def repair(repo: sp.May[sp.GitRepo, sp.Writable("src")]) -> str:
    """Make the tests pass by fixing the code."""
