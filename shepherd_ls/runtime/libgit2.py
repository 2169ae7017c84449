"""`pygit2`, imported so that it also works on a host with no certificates, as in a slim container.

Its import hands OpenSSL's default certificate paths to libgit2, and raises if neither exists.
Nothing here uses libgit2's network, so any folder will do for them.
"""

import os
import ssl

_paths = ssl.get_default_verify_paths()
_name = _paths.openssl_capath_env
_before = os.environ.get(_name)
if _missing := not (_paths.cafile or _paths.capath):
    os.environ[_name] = os.path.dirname(__file__)
try:
    import pygit2
finally:
    if _missing:
        del os.environ[_name]
        os.environ.update({} if _before is None else {_name: _before})

__all__ = ["pygit2"]
