"""Taking the credentials out of a tool's configuration.

A file is rebuilt from the parts that are understood, so a comment, which may hold an old token,
never comes along, and neither does a file that cannot be parsed. A key goes if its name suggests a
secret; where any key can hold one, the row lists those that may stay. URLs lose their user,
password and query. Proxies go too, since the only way out of a jail is its own.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.jail.toolchains.row import Config

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_UNWANTED = (
    r"(?i)(?:(?:token|passw|passphrase|secret|credential|auth|bearer|cookie|header|username"
    r"|(?:api|access|private|license|signing)[_.-]?key)[a-z_-]{0,40}"
    r"|(?<![a-z])(?:key|keyfile|certfile|pass|pwd|pat|user|login|email|otp|env)"
    r"|(?:(?<![a-z])|https?)proxy(?:_servers)?)"
    r"""["']?\s*[:=]"""
)
# A password may hold a slash, and a path may hold an `@`.
_LOGIN = r"[^/\s:]*:(?!\d+/)\S*@|[^/\s]*@"
_URL = rf"""(?i)(?<![a-z0-9+.-])([a-z][a-z0-9+.-]*://)({_LOGIN})?([^\s"'?]*)(\?[^\s"',]*)?"""
# Anaconda's and Cloudsmith's tokens are part of a path.
_TOKEN_IN_PATH = r"/t/[^/]+(?=/)|(?<=cloudsmith\.io)/(?!public/|basic/)[^/]+(?=/)"


@lru_cache(maxsize=64)  # Every cell asks again.
def without_credentials(text: str, config: Config) -> str:
    """A file's text as a jail may see it."""
    try:
        return {"lines": _lines, "toml": _toml, "xml": _xml}[config.syntax](text, config)
    except (ValueError, SyntaxError, RecursionError):
        return ""


@lru_cache(maxsize=64)
def holds_only_what_stays(text: str, config: Config) -> bool:
    """Whether a jail may read the file itself. A comment with a long word may hide a secret."""
    if config.syntax == "toml" and not _is_suspect(text):
        import tomllib

        try:
            return tomllib.loads(text) == tomllib.loads(without_credentials(text, config))
        except (ValueError, RecursionError):
            return False
    return text.split() == without_credentials(text, config).split()


def clean_value(text: str) -> str | None:
    """A value with its URLs cleaned, or None if it sets a secret of its own."""
    return None if _sets_secret(text) else _clean_urls(text)


def _clean_urls(text: str) -> str:
    # Each URL of a list is cleaned apart, but a password may hold the list's separator.
    parts = re.split(r"(?=[,|][a-zA-Z+]{1,20}://)", text)
    return "".join(re.sub(_URL, _bare_url, part) for part in parts)


def _bare_url(url: re.Match[str]) -> str:
    return url[1] + re.sub(_TOKEN_IN_PATH, "", url[3])


def _sets_secret(text: str) -> bool:
    return re.search(_UNWANTED, re.sub(_URL, "", text)) is not None


def _is_suspect(text: str) -> bool:
    return re.search(r"#.*[\w+/=-]{20}", text) is not None or clean_value(text) != text


def _is_wanted(key: str, config: Config, *, listed: bool) -> bool:
    if listed and config.only and not re.fullmatch(config.only, key):
        return False
    return not (_sets_secret(f"{key}=") or (config.without and re.fullmatch(config.without, key)))


def _lines(text: str, config: Config) -> str:
    """INI, YAML, properties and the like. What is indented under a dropped line goes with it."""
    kept: list[str] = []
    dropped_at: int | None = None
    dropped_section = False
    for line in re.split(r"(?<!\\)\n", text.replace("\r\n", "\n").replace("\r", "\n")):
        bare = line.lstrip()
        depth = len(line) - len(bare)
        if not bare or bare.startswith(("#", ";", "!")):
            continue
        if dropped_at is not None and (depth > dropped_at or bare.startswith("- ")):
            continue
        if section := re.fullmatch(r"\[(.*)\]\s*", line):
            dropped_section = _sets_secret(f"{section[1]}=")
        key = re.split(r"""[\s=:"']""", bare.lstrip("\"'"), maxsplit=1)[0]
        cleaned = clean_value(re.sub(r"\s[#;].*", "", line))
        # Yarn writes `"//host/:_authToken" "value"`, with no sign between the two.
        secret = dropped_section or _sets_secret(re.split(r"[\s=]", bare)[0] + "=")
        if cleaned is None or secret or not _is_wanted(key, config, listed=True):
            dropped_at = depth
        else:
            dropped_at = None
            kept.append(f"{cleaned}\n")
    return "".join(kept)


def _toml(text: str, config: Config) -> str:
    import tomllib

    table = _pruned(tomllib.loads(text), config, listed=True)
    return "".join(_toml_lines(table, ""))


def _pruned(value: Any, config: Config, *, listed: bool = False) -> Any:
    if isinstance(value, dict):
        wanted = (key for key in value if _is_wanted(key, config, listed=listed))
        pairs = ((_clean_urls(key), _pruned(value[key], config)) for key in wanted)
        return {key: item for key, item in pairs if item is not None}
    if isinstance(value, list):
        items = [_pruned(item, config) for item in value]
        return None if None in items else items  # Half of a list of arguments means something else.
    return clean_value(value) if isinstance(value, str) else value


def _toml_lines(table: dict[str, Any], heading: str) -> list[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    lines = [f"{_key(key)} = {_inline(table[key])}\n" for key in table if key not in inner]
    if heading and (lines or not inner):
        lines.insert(0, f"[{heading}]\n")
    for key, value in inner.items():
        lines += _toml_lines(value, f"{heading}.{_key(key)}" if heading else _key(key))
    return lines


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _inline(key)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)} = {_inline(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _xml(text: str, config: Config) -> str:
    from xml.etree import ElementTree

    def rebuilt(element: Element) -> Element:
        copy = ElementTree.Element(element.tag.rpartition("}")[2])
        copy.text = clean_value((element.text or "").strip())
        for each in element:
            if _is_wanted(each.tag.rpartition("}")[2], config, listed=True):
                copy.append(rebuilt(each))
        return copy

    root = rebuilt(ElementTree.fromstring(text))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
