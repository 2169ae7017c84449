"""The tools that every agent has."""

from shepherd_ls.runtime.agent.file_tools import FILE_TOOLS
from shepherd_ls.runtime.agent.shell_tool import BASH

TOOLS = {tool.name: tool for tool in (BASH, *FILE_TOOLS)}
