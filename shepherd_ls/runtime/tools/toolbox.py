"""The tools that every agent has."""

from shepherd_ls.runtime.tools.bash import BASH
from shepherd_ls.runtime.tools.files import FILE_TOOLS

TOOLS = {tool.name: tool for tool in (BASH, *FILE_TOOLS)}
