"""Allowing a refused host from Neovim."""


def test_a_refusal_is_told_and_one_command_lets_the_live_run_go_on(start_neovim, site):
    host = f"127.0.0.1:{site.server_port}"
    fetch = f"curl -s http://{host}/"
    nvim = start_neovim()
    script = nvim.script(fetch, f"until {fetch}; do sleep .05; done")
    run = nvim.starts(f"Shepherd run {script} fetch it")
    nvim.hears(f"refused {host} (:Shepherd allow)")
    assert site.requests == []
    nvim.answer(f"{host}, for this run")
    nvim.do("Shepherd allow", says=f"the run may reach {host}")
    nvim.reaches(run, "done")
    assert len(site.requests) == 1
    nvim.do("Shepherd allow --always app.test", says="this project may reach app.test")
