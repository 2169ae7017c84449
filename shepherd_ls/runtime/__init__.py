"""Everything but the editor and the terminal."""

import sys

from shepherd_ls.runtime.moved import MovedModules

sys.meta_path.append(MovedModules())
