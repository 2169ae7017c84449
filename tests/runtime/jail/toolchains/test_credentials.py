import tomllib

import pytest

from shepherd_ls.runtime.jail.toolchains.credentials import clean_value, without_credentials
from shepherd_ls.runtime.jail.toolchains.table import TABLE

FILES = {
    ".npmrc": (
        "registry=https://me:FAKE@auth.example.org:8443/npm/\n@auth0:registry=https://example.org\n"
        '//example.org/:_authToken=FAKE\n_auth = "FAKE"\n; _authToken=FAKE\nemail=FAKE\n'
        "//example.org/:_password=FAKE\nkey=FAKE\nhttps-proxy=http://FAKE:3128\nfund=false # FAKE",
        "registry=https://auth.example.org:8443/npm/\n@auth0:registry=https://example.org\n"
        "fund=false\n",
    ),
    ".yarnrc": (
        'registry "https://example.org"\n"//example.org/:_authToken" "FAKE"\nusername FAKE',
        'registry "https://example.org"\n',
    ),
    ".yarnrc.yml": (
        "npmScopes:\n  a:\n    npmAuthToken: >\n      FAKE\n    npmRegistryServer: https://a.org\n"
        "  b: {npmAuthIdent: FAKE}\nhttpProxy: FAKE\nnodeLinker: pnp",
        "npmScopes:\n  a:\n    npmRegistryServer: https://a.org\nnodeLinker: pnp\n",
    ),
    "pip.conf": (
        "[global]\nextra-index-url =\n  https://FAKE@a.org/simple\n  https://me:FA@K/E@b.org/?t=FAKE\n"
        "find-links = file:///a@b\nindex-url = https://dl.cloudsmith.io/FAKE/a/simple",
        "[global]\nextra-index-url =\n  https://a.org/simple\n  https://b.org/\n"
        "find-links = file:///a@b\nindex-url = https://dl.cloudsmith.io/a/simple\n",
    ),
    ".condarc": (
        "channels:\n- https://a.org/t/FAKE/own\nproxy_servers:\n  http: FAKE\nssl_verify: true",
        "channels:\n- https://a.org/own\nssl_verify: true\n",
    ),
    "go/env": (
        "GOPROXY=https://me:FA,KE@a.org,https://FAKE@b.org|direct\nGOAUTH=FAKE",
        "GOPROXY=https://a.org,https://b.org|direct\n",
    ),
    "gradle.properties": (
        "org.gradle.caching=true\nnexus=FAKE\\\norg.gradle.a=FAKE\norg.gradle.project.b=FAKE\n"
        "org.gradle.jvmargs=-Dhttp.proxyPassword=FAKE",
        "org.gradle.caching=true\n",
    ),
    ".bundle/config": (
        '---\nBUNDLE_GEMS__EXAMPLE__ORG: "me:FAKE"\nBUNDLE_JOBS: "4"',
        'BUNDLE_JOBS: "4"\n',
    ),
    ".bunfig.toml": (
        '[install.scopes]\n"@a" = {token = "FAKE", url = "https://a.org/@a"} # FAKE',
        '[install.scopes."@a"]\nurl = "https://a.org/@a"\n',
    ),
    ".cargo}/config.toml": (
        'registry.token = """\nFAKE"""\n[env]\nA = "FAKE"\n'
        '[build]\njobs = 2\ntarget-dir = "/FAKE"\n'
        "[target.'cfg(unix)']\nrustflags = ['-C', 'a=\"b\"']",
        '[registry]\n[build]\njobs = 2\n[target."cfg(unix)"]\nrustflags = ["-C", "a=\\"b\\""]\n',
    ),
    "settings.xml": (
        "<settings><!-- FAKE --><servers><server><id>FAKE</id></server></servers><profiles>"
        "<profile><properties><a>FAKE</a></properties></profile></profiles></settings>",
        "<settings>\n  <profiles>\n    <profile />\n  </profiles>\n</settings>\n",
    ),
}


def config_for(name):
    return next(each for row in TABLE for each in row.configs if each.path.endswith(name))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("name", FILES)
def test_settings_stay_and_credentials_go(name, ending):
    text, shown = FILES[name]
    assert without_credentials(text.replace("\n", ending), config_for(name)) == shown


@pytest.mark.parametrize("name", ["uv.toml", "settings.xml"])
def test_nothing_shows_of_a_file_that_cannot_be_parsed(name):
    assert without_credentials("<a> FAKE = [", config_for(name)) == ""


def test_toml_with_no_secret_means_the_same_afterwards():
    text = 'a = [1, 2.5, true, "é\\n"]\n[[index]]\nurl = "a"\n[b."c.d"]\n[e]\nf = 2020-01-02'
    assert tomllib.loads(without_credentials(text, config_for("uv.toml"))) == tomllib.loads(text)


def test_a_variable_that_sets_a_secret_is_not_passed():
    assert clean_value("-ldflags=-X=main.apiKey=FAKE") is None
