"""Claude Code, through its ACP adapter."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.agents.personal import users_choices
from shepherd_ls.runtime.agents.profile import PATIENCE_MS, Profile, Role, Setting

_QUIET = (
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"),
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "CLAUDE_CODE_DISABLE_FILE_CHECKPOINTING",
    "CLAUDE_CODE_EAGER_FLUSH",  # Else its last answer may not be in its files when it leaves.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",  # Its memory would end with the run.
)
_AWAIT = (
    'sleep "$1"; until grep -qsF -e "$2" "$HOME"/.claude/projects/*/"$3".jsonl; do sleep 0.01; done'
)
_ROLES: dict[str, Role] = {"main": "main", "subagent": "sub-agent", "workflow": "sub-agent"}


class Claude(Profile):
    title = "Claude Code"
    package = "@agentclientprotocol/claude-agent-acp"
    version = "0.101.0"
    node = 22
    apis = ("anthropic",)
    hosts = ("api.anthropic.com", "platform.claude.com")
    login_file = ".credentials.json"
    state = (".claude",)
    instructions = ".claude/CLAUDE.md"
    personal = tuple(f".claude/{each}" for each in ("skills", "agents", "commands", "rules"))
    session_header = "x-claude-code-session-id"
    wrapping = (
        r"(?s)(?:\n\n?<system-reminder>(?:(?!</system-reminder>).)*+</system-reminder>)+\s*\Z"
    )
    exit_status = r"\AExit code (\d+)"

    def command(self, node: Path, modules: Path) -> list[str]:
        return [str(node), str(modules / self.package / "dist/index.js")]

    def program(self, node: Path, modules: Path) -> list[str]:
        return [*self.command(node, modules), "--cli"]

    def terminal_arguments(self) -> list[str]:
        return ["--dangerously-skip-permissions"]

    def sign_in(self, folder: Path) -> tuple[list[str], dict[str, str]]:
        places = ("CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR")
        return ["auth", "login"], dict.fromkeys(_QUIET, "1") | dict.fromkeys(places, str(folder))

    def catching_up(self, session: str, call: str, *, ends_turn: bool) -> list[str]:
        """It writes every 100 ms. What it adds after a turn's last result may be a write later."""
        pause = "0.2" if ends_turn else "0"
        return ["/bin/sh", "-c", _AWAIT, "sh", pause, f'"tool_use_id":"{call}"', session]

    def users_model(self) -> str | None:
        return self._choices().get("model")

    def variables(self, setting: Setting) -> dict[str, str]:
        found = dict.fromkeys((*_QUIET, "IS_SANDBOX", "CLAUDE_CODE_GATEWAY_HINT_HEADERS"), "1")
        found["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = "false"
        # The second would end a question to the user after five minutes.
        found["MCP_TOOL_TIMEOUT"] = found["CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"] = str(PATIENCE_MS)
        if not setting.in_terminal:  # A sub-agent in the background would outlive the turn.
            found["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
        if setting.model:
            found["ANTHROPIC_MODEL"] = setting.model
        if setting.login:
            return found | {"CLAUDE_SECURESTORAGE_CONFIG_DIR": str(setting.login)}
        # Its terminal interface would ask whether to use a key.
        key = "ANTHROPIC_AUTH_TOKEN" if setting.in_terminal else "ANTHROPIC_API_KEY"
        return found | {
            "ANTHROPIC_BASE_URL": setting.urls["anthropic"],
            key: setting.token,
            "API_TIMEOUT_MS": str(PATIENCE_MS),
            "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(PATIENCE_MS),
            "CLAUDE_ENABLE_BYTE_WATCHDOG": "0",  # That one waits half an hour at most.
        }

    def files(self, setting: Setting) -> dict[str, str | Path]:
        settings: dict[str, Any] = {**self._choices(), "sandbox": {"enabled": False}}
        if not setting.in_terminal:
            settings["permissions"] = {"defaultMode": "default", "ask": ["*"]}
            return {".claude/settings.json": json.dumps(settings)}
        trusted = {setting.workspace: {"hasTrustDialogAccepted": True}}
        return {
            ".claude/settings.json": json.dumps(
                settings | {"skipDangerousModePermissionPrompt": True}
            ),
            ".claude.json": json.dumps({"hasCompletedOnboarding": True, "projects": trusted}),
        }

    def role(self, headers: Mapping[str, str], request: Mapping[str, Any]) -> Role:
        return _ROLES.get(headers.get("x-claude-code-request-class", ""), "side")

    def _choices(self) -> dict[str, str]:
        return users_choices(".claude/settings.json", ("model", "effortLevel", "language", "theme"))
