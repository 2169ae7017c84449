"""The tools that every agent has."""

from shepherd_ls.runtime.tools.bash import BASH
from shepherd_ls.runtime.tools.files import FILE_TOOLS
from shepherd_ls.runtime.tools.search import SEARCH

TOOLS = {tool.name: tool for tool in (BASH, SEARCH, *FILE_TOOLS)}
