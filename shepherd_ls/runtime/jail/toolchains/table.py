"""The toolchains that a jail knows, a row for each. `row.py` explains the columns."""

from __future__ import annotations

import sys

from shepherd_ls.runtime.jail.toolchains.row import Cache, Config, Sync, Toolchain

_XDG_CACHE = "${XDG_CACHE_HOME:-~/.cache}"
_XDG_CONFIG = "${XDG_CONFIG_HOME:-~/.config}"
_XDG_DATA = "${XDG_DATA_HOME:-~/.local/share}"
# Some tools follow the XDG folders everywhere, and others follow the system's own.
_MAC = sys.platform == "darwin"
_CACHE = "~/Library/Caches" if _MAC else _XDG_CACHE
_CONFIG = "~/Library/Application Support" if _MAC else _XDG_CONFIG
_DATA = "~/Library/Application Support" if _MAC else _XDG_DATA

_UV_TOOLS = f"${{UV_TOOL_DIR:-{_XDG_DATA}/uv/tools}}"
_POETRY_CACHE = f"${{POETRY_CACHE_DIR:-{_CACHE}/pypoetry}}"
_POETRY_CONFIG = f"${{POETRY_CONFIG_DIR:-{_CONFIG}/pypoetry}}"
_POETRY_ENVS = f"${{POETRY_VIRTUALENVS_PATH:-{_POETRY_CACHE}/virtualenvs}}"
_CONDA_ROOTS = ("~/miniconda3", "~/miniforge3", "~/anaconda3", "${MAMBA_ROOT_PREFIX:-~/micromamba}")
_PNPM_HOME = "${PNPM_HOME:-~/Library/pnpm}" if _MAC else f"${{PNPM_HOME:-{_XDG_DATA}/pnpm}}"
_PNPM_STORE = f"${{pnpm_config_store_dir:-{_PNPM_HOME}/store}}"
_PNPM_CONFIG = "~/Library/Preferences/pnpm" if _MAC else f"{_XDG_CONFIG}/pnpm"
_CARGO = "${CARGO_HOME:-~/.cargo}"
_GOPATH = "${GOPATH:-~/go}"
_GRADLE = "${GRADLE_USER_HOME:-~/.gradle}"
_MISE_DATA = f"${{MISE_DATA_DIR:-{_XDG_DATA}/mise}}"
_MISE_CONFIG = f"${{MISE_CONFIG_DIR:-{_XDG_CONFIG}/mise}}"
_ASDF = "${ASDF_DATA_DIR:-~/.asdf}"

_MAVEN_FILES = ("pom.xml",)
_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_INSTALLING = "(?!(t|test|run|start)$).*"
_NODE_MANIFESTS = r"package\.json"

TABLE = (
    Toolchain(
        "uv",
        programs=(f"${{UV_PYTHON_INSTALL_DIR:-{_XDG_DATA}/uv/python}}", _UV_TOOLS),
        secrets=(f"{_XDG_DATA}/uv/credentials",),
        markers=("uv.lock", "uv.toml"),
        commands=("uv", "uvx"),
        caches=(
            Cache(
                f"${{UV_CACHE_DIR:-{_XDG_CACHE}/uv}}",
                linked=r"builds-v\d+/[^/]+|sdists-v\d+/.*/src|git-v\d+/checkouts/[^/]+/[^/]+"
                r"|.*\.(rkyv|msgpack|http|rev|whl|pack)",
                linked_files=r"archive-v\d+/.*",  # It installs from no folder that is a link.
                needed_by="(uvx?|tox|nox|pre-commit) .*",
            ),
            Cache(_UV_TOOLS, linked=r"[^.][^/]*"),
        ),
        configs=(Config(f"{_XDG_CONFIG}/uv/uv.toml", "toml"),),
        keys={"UV_CACHE_DIR": "cache-dir"},
        passed="UV_(DEFAULT_INDEX|INDEX|(EXTRA_)?INDEX_URL|INDEX_STRATEGY|FIND_LINKS|OFFLINE|FROZEN"
        "|LOCKED|NO_SYNC|PYTHON|PYTHON_PREFERENCE|EXCLUDE_NEWER|NATIVE_TLS)",
        env={"UV_LINK_MODE": "copy"},  # No hard link leads from a cache into the workspace.
        path_records=(r".*\.dist-info/direct_url\.json",),
        sync=Sync("uv sync", r"pyproject\.toml|uv\.lock", lock="uv.lock"),
    ),
    Toolchain(
        "Poetry",
        programs=(f"${{POETRY_HOME:-{_DATA}/pypoetry}}/venv",),
        secrets=(f"{_POETRY_CONFIG}/auth.toml",),
        markers=("poetry.lock",),
        commands=("poetry",),
        caches=(
            Cache(
                f"{_POETRY_CACHE}/cache",
                linked=r".*/[0-9a-f]{40,}",
                needed_by=f"poetry {_INSTALLING}",
            ),
            Cache(
                f"{_POETRY_CACHE}/artifacts",
                linked=r"[^/]+/[^/]+/[^/]+/[^/]+",
                needed_by=f"poetry {_INSTALLING}",
            ),
            Cache(_POETRY_ENVS, stored=True, child=r".*-{hash}-py[\d.]+"),
        ),
        configs=(
            Config(f"{_POETRY_CONFIG}/config.toml", "toml"),
            Config(f"{_POETRY_ENVS}/envs.toml", "toml"),
        ),
        keys={"POETRY_CACHE_DIR": "cache-dir", "POETRY_VIRTUALENVS_PATH": "path"},
        passed="POETRY_VIRTUALENVS_(CREATE|IN_PROJECT)",
        env={"POETRY_KEYRING_ENABLED": "false"},
        sync=Sync("poetry install", r"pyproject\.toml|poetry\.lock", lock="poetry.lock"),
    ),
    Toolchain(
        "pip",
        programs=("~/.local/bin", "~/.local/lib", "~/.local/pipx", f"{_XDG_DATA}/pipx"),
        project_programs=(".venv/bin", "venv/bin"),
        quiet={"PIP_DISABLE_PIP_VERSION_CHECK": "1"},
        selectors=("VIRTUAL_ENV", "PIP_CERT"),
        markers=("requirements.txt",),
        commands=("pip", "pip3", "pipx", "tox", "nox"),
        caches=(
            Cache(
                f"${{PIP_CACHE_DIR:-{_CACHE}/pip}}",
                linked=r".*/[0-9a-f]{40,}(\.body)?",
                needed_by="(pip[3x]?|tox|nox) .*",
            ),
        ),
        configs=(
            Config(f"{_XDG_CONFIG}/pip/pip.conf"),
            Config("~/.pip/pip.conf"),
            Config("/etc/pip.conf"),
        ),
        keys={"PIP_CACHE_DIR": "cache-dir"},
        passed="PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST)",
        path_records=(
            r"(.*/)?(pyvenv\.cfg|[^/]*\.(pth|egg-link)|_(_editable__|editable_impl_)[^/]*\.py)",
        ),
        marshalled_records=r".*-pytest-[^/]*\.pyc",
        sync=Sync("pip install -r {file}", r".*requirements.*\.txt"),
    ),
    Toolchain(
        "conda",
        selectors=("CONDA_PREFIX",),
        markers=("environment.yml", "environment.yaml"),
        commands=("conda", "mamba", "micromamba"),
        caches=tuple(
            Cache(path, linked=r"(envs|pkgs)/[^/]+|(?!envs$|pkgs$)[^/]+", stored=True)
            for path in (*_CONDA_ROOTS, "~/.conda/envs", "~/.conda/pkgs")
        ),
        configs=(
            *(Config(f"{folder}/.condarc") for folder in ("~", *_CONDA_ROOTS)),
            Config("~/.mambarc"),
            Config("~/.conda/environments.txt"),
        ),
        passed="CONDA_DEFAULT_ENV",
        clone_cure="Make a new environment with `conda create`, or install the package outside.",
        sync=Sync("conda env update -f {file}", r"environment\.ya?ml"),
    ),
    Toolchain(
        "pre-commit",
        markers=(".pre-commit-config.yaml",),
        commands=("pre-commit",),
        caches=(Cache(f"${{PRE_COMMIT_HOME:-{_XDG_CACHE}/pre-commit}}", linked="repo[^/]+"),),
    ),
    Toolchain(
        "pnpm",
        markers=("pnpm-lock.yaml", "pnpm-workspace.yaml"),
        commands=("pnpm", "pnpx"),
        caches=(
            Cache(
                _PNPM_STORE,
                linked=r"v\d+/(files|index)/[^/]+/[^/]+|v\d+/links/[^/]+",
                needed_by=f"pnpx .*|pnpm {_INSTALLING}",
            ),
            Cache(
                f"{_CACHE}/pnpm",
                linked=r".*\.json|dlx/[^/]+",
                needed_by=f"pnpx .*|pnpm {_INSTALLING}",
            ),
        ),
        configs=(
            # Left to itself it would start a second store, since no hard link reaches this one.
            Config(
                f"{_PNPM_CONFIG}/rc",
                defaults="store-dir={0}\npackage-import-method=clone-or-copy\n",
            ),
            Config(f"{_PNPM_CONFIG}/config.yaml"),
            Config("~/.npmrc"),
        ),
        keys={"pnpm_config_store_dir": "store-dir"},
        env={
            "pnpm_config_store_dir": "{0}",
            "pnpm_config_package_import_method": "clone-or-copy",
        },
        path_records=(r"(.*/)?node_modules/\.(modules\.yaml|pnpm-workspace-state[^/]*\.json)",),
        sync=Sync("pnpm install", rf"{_NODE_MANIFESTS}|pnpm-.*\.yaml", lock="pnpm-lock.yaml"),
    ),
    Toolchain(
        "Yarn",
        markers=("yarn.lock",),
        commands=("yarn",),
        caches=(
            Cache(
                "~/Library/Caches/Yarn" if _MAC else f"{_XDG_CACHE}/yarn",
                linked=r"v\d+/npm-.*",
                needed_by=f"yarn {_INSTALLING}",
            ),
            Cache("${YARN_GLOBAL_FOLDER:-~/.yarn/berry}", linked=r".*\.(zip|json|dat)"),
        ),
        configs=(Config("~/.yarnrc", found_above=True), Config("~/.yarnrc.yml", found_above=True)),
        keys={"YARN_GLOBAL_FOLDER": "globalFolder"},
        sync=Sync("yarn install", rf"{_NODE_MANIFESTS}|yarn\.lock", lock="yarn.lock"),
    ),
    Toolchain(
        "Bun",
        programs=("${BUN_INSTALL:-~/.bun}/bin",),
        markers=("bun.lock", "bun.lockb"),
        commands=("bun", "bunx"),
        caches=(
            Cache(
                "${BUN_INSTALL_CACHE_DIR:-${BUN_INSTALL:-~/.bun}/install/cache}",
                linked=r"(@[^/]+/)?[^/@]+@[^/]+|[^/]+\.npm",
                needed_by=f"bunx .*|bun {_INSTALLING}",
            ),
        ),
        configs=(Config("~/.bunfig.toml", "toml"),),
        sync=Sync("bun install", rf"{_NODE_MANIFESTS}|bun\.lockb?", lock="bun.lock"),
    ),
    Toolchain(
        "npm",
        programs=("~/.deno/bin",),
        project_programs=("node_modules/.bin",),
        quiet={"npm_config_update_notifier": "false"},
        selectors=("NODE_EXTRA_CA_CERTS",),
        markers=("package.json",),
        commands=("npm", "npx", "corepack"),
        caches=(
            Cache(
                "${npm_config_cache:-~/.npm}/_cacache",
                linked=r"content-v2/.*/[0-9a-f]{30,}",
                needed_by=f"npx .*|npm {_INSTALLING}",
            ),
            Cache("${npm_config_cache:-~/.npm}/_npx", linked=r"[^/]+/node_modules"),
            Cache(f"${{COREPACK_HOME:-{_XDG_CACHE}/node/corepack}}", linked="v1/[^/]+/[^/]+"),
        ),
        configs=(Config("~/.npmrc"),),
        keys={"npm_config_cache": "cache"},
        passed="(?i:npm_config_(registry|offline|prefer_offline))",
        env={"npm_config_logs_max": "0"},
        sync=Sync("npm install", rf"{_NODE_MANIFESTS}|package-lock\.json"),
    ),
    Toolchain(
        "cargo",
        programs=("${RUSTUP_HOME:-~/.rustup}", f"{_CARGO}/bin"),
        selectors=("RUSTUP_HOME", "RUSTUP_TOOLCHAIN"),
        secrets=(f"{_CARGO}/credentials.toml", f"{_CARGO}/credentials"),
        markers=("Cargo.toml",),
        commands=("cargo",),
        caches=(
            Cache(f"{_CARGO}/registry", linked=r"(src|cache)/[^/]+/[^/]+", stored=True),
            Cache(f"{_CARGO}/git", linked=r"checkouts/[^/]+/[^/]+|.*\.(pack|idx)", stored=True),
        ),
        configs=tuple(
            Config(f"{_CARGO}/{name}", "toml", without="(target|build)-dir")
            for name in ("config.toml", "config")
        ),
        passed="RUST(DOC)?FLAGS|CARGO_(INCREMENTAL|NET_OFFLINE|BUILD_(JOBS|TARGET)|PROFILE_.*)",
        # It reads `.cargo/config.toml` in every folder above, and the work folder lies in the home.
        clone_env={"__CARGO_TEST_ROOT": "{top}"},
        recorded="CARGO_HOME",
        told=("cargo", "rustc"),
    ),
    Toolchain(
        "Go",
        programs=("${GOROOT:-/usr/local/go}", f"{_GOPATH}/bin"),
        selectors=("GOROOT",),
        markers=("go.mod", "go.work"),
        commands=("go",),
        caches=(
            Cache(f"${{GOCACHE:-{_CACHE}/go-build}}", linked="../[^/]+"),
            Cache(
                f"${{GOMODCACHE:-{_GOPATH}/pkg/mod}}",
                linked=r"(?!cache/).*@[^/]+|.*\.(zip|ziphash|mod|info|pack)",
                stored=True,
            ),
        ),
        configs=(Config(f"{_CONFIG}/go/env", without="GO(TMPDIR|BIN|CACHEPROG)"),),
        keys={name: name for name in ("GOCACHE", "GOMODCACHE", "GOPATH")},
        passed="GO(FLAGS|PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|TOOLCHAIN|EXPERIMENT|OS|ARCH|AMD64)"
        "|CGO_(ENABLED|[A-Z]+FLAGS)",
        recorded="GOMODCACHE",
        told=("go",),
    ),
    Toolchain(
        "Java",
        programs=("${JAVA_HOME:-/usr/lib/jvm}", "${SDKMAN_DIR:-~/.sdkman}/candidates"),
        selectors=("JAVA_HOME",),
        markers=(*_MAVEN_FILES, *_GRADLE_FILES),
        commands=("java", "javac", "mvn", "mvnw", "gradle", "gradlew"),
        # It heeds neither $TMPDIR nor $HOME.
        clone_env={"JAVA_TOOL_OPTIONS": '-Djava.io.tmpdir="{tmp}" -Duser.home="{home}" {given}'},
    ),
    Toolchain(
        "Maven",
        secrets=("~/.m2/settings-security.xml",),
        markers=_MAVEN_FILES,
        commands=("mvn", "mvnw"),
        caches=(
            Cache(
                "${MAVEN_REPOSITORY:-~/.m2/repository}",
                linked=r"(?!.*SNAPSHOT).*\.(jar|pom|sha1|md5|zip)",
            ),
            Cache("~/.m2/wrapper", linked="dists/[^/]+/[^/]+"),
        ),
        configs=(
            Config(
                "~/.m2/settings.xml",
                "xml",
                only="localRepository|offline|mirrors?|mirrorOf|id|url|layout|blocked|profiles?"
                "|activation|activeByDefault|activeProfiles?|(pluginR|r)epositor(y|ies)|releases"
                "|snapshots|enabled|updatePolicy|checksumPolicy|pluginGroups?",
            ),
            Config("~/.m2/toolchains.xml", "xml"),
        ),
        keys={"MAVEN_REPOSITORY": "localRepository"},
    ),
    Toolchain(
        "Gradle",
        programs=(f"{_GRADLE}/jdks",),
        markers=_GRADLE_FILES,
        commands=("gradle", "gradlew"),
        caches=(
            Cache(
                f"{_GRADLE}/caches",
                linked=r"modules-\d+/files-[^/]+/[^/]+/[^/]+/[^/]+/[^/]+|.*\.jar"
                r"|build-cache-\d+/[0-9a-f]+",
            ),
            Cache(f"{_GRADLE}/wrapper", linked=r"dists/[^/]+/[^/]+/(?!.*\.lck$)[^/]+"),
        ),
        configs=(Config(f"{_GRADLE}/gradle.properties", only=r"org\.gradle\.(?!project\.).*"),),
        passed="GRADLE_USER_HOME",  # Else Java goes by the account's home, which may be another.
    ),
    Toolchain(
        "CMake",
        markers=("CMakeLists.txt",),
        commands=("cmake",),
        passed="CMAKE_(GENERATOR|BUILD_TYPE|BUILD_PARALLEL_LEVEL|PREFIX_PATH|[A-Z]+_COMPILER_LAUNCHER)",
        path_records=(
            r"(.*/)?(CMakeCache\.txt|cmake_install\.cmake|CTestTestfile\.cmake|build\.ninja)",
            r"(.*/)?(compile_commands\.json|DartConfiguration\.tcl|[^/]*\]_(include|tests)\.cmake)",
            r"(.*/)?CMakeFiles/.*\.(cmake|make|txt|ninja|d|internal)",
            r"(.*/)?CMakeFiles/Makefile2",
        ),
        records_beside={"Makefile": "cmake_install.cmake"},
        baked_paths=r"(.*/)?CMakeCache\.txt",
    ),
    # Make would else watch the user's headers for changes, and miss those of the run.
    Toolchain("Make", path_records=(r".*\.(d|Po|Plo)",), baked_paths=r"(.*/)?config\.status"),
    Toolchain(
        "ccache",
        markers=("CMakeLists.txt", "meson.build", "configure.ac"),
        commands=("ccache", "cmake", "make", "ninja"),
        caches=(Cache(f"${{CCACHE_DIR:-{_CACHE}/ccache}}", linked=r"././(?!stats$)[^/]+"),),
        configs=(
            Config(
                f"{_CONFIG}/ccache/ccache.conf", without="remote_storage|log_file|temporary_dir"
            ),
        ),
        keys={"CCACHE_DIR": "cache_dir"},
    ),
    Toolchain(
        "sccache",
        markers=("CMakeLists.txt", "Cargo.toml"),
        commands=("sccache",),
        # It takes no link for an entry, and copies could take gigabytes.
        caches=(
            Cache(
                f"${{SCCACHE_DIR:-{_CACHE}/sccache}}", linked=r".*/[0-9a-f]{40,}", needed_by="(?!)"
            ),
        ),
        passed="RUSTC_WRAPPER",
        clone_env={"SCCACHE_SERVER_UDS": "{tmp}/.sccache"},  # The user's server may have its port.
    ),
    Toolchain(
        "Bundler",
        programs=("${RBENV_ROOT:-~/.rbenv}",),
        selectors=("RBENV_VERSION",),
        secrets=("~/.gem/credentials", f"{_XDG_DATA}/gem/credentials"),
        markers=("Gemfile",),
        commands=("bundle", "gem", "rake"),
        caches=(
            *(
                Cache(path, linked=r"(.*/)?(gems|cache|doc|extensions)/[^/]+", stored=True)
                for path in ("${GEM_HOME:-~/.gem/ruby}", f"{_XDG_DATA}/gem/ruby")
            ),
            Cache("~/.bundle/cache", linked=r".*\.gem"),
        ),
        configs=(
            Config(
                "~/.bundle/config",
                only="BUNDLE_(PATH.*|JOBS|RETRY|WITH|WITHOUT|FROZEN|DEPLOYMENT|BUILD__.*|MIRROR__.*)",
            ),
        ),
        sync=Sync("bundle install", r"Gemfile(\.lock)?"),
    ),
    Toolchain(
        "mise",
        programs=(_MISE_DATA,),
        installed=(_MISE_DATA,),  # Its shims choose the version in every project.
        configs=(
            Config(
                f"{_MISE_CONFIG}/config.toml", "toml", only="tools|settings|(tool_)?alias|plugins"
            ),
            Config("~/.tool-versions"),
        ),
        passed="MISE_(ENV|[A-Z]+_VERSION)",
        # Its trust guards the host against a project's code, as the jail does.
        env={"MISE_TRUSTED_CONFIG_PATHS": "{root}"},
        clone_env={"MISE_CEILING_PATHS": "{top}"},
        sync=Sync("mise install", r"\.?mise\.toml"),
    ),
    Toolchain(
        "asdf",
        programs=(_ASDF,),
        selectors=("ASDF_DATA_DIR",),
        installed=(_ASDF,),
        configs=(Config("~/.tool-versions", found_above=True), Config("~/.asdfrc")),
        passed="ASDF_[A-Z]+_VERSION",
    ),
    Toolchain(
        "nvm",
        programs=("${NVM_DIR:-~/.nvm}", "${VOLTA_HOME:-~/.volta}", f"{_XDG_DATA}/fnm"),
        selectors=("NVM_DIR",),
    ),
    Toolchain(
        "pyenv", programs=("${PYENV_ROOT:-~/.pyenv}",), selectors=("PYENV_ROOT", "PYENV_VERSION")
    ),
)
