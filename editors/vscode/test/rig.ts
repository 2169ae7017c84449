/** The packaged extension in real VS Code: code-server in Chromium, with a scratch home. */

import { execFile, spawn } from "node:child_process";
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  createWriteStream,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  realpathSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import type { Browser } from "playwright-core";
import { PATIENCE, Workbench, until } from "./workbench";

const run = promisify(execFile);
const VSIX = resolve("shepherd-ls.vsix");

/** The key that the loopback models take. */
export const KEY = "dummy-key-4f1c9a7e";

/** The defaults of the desktop application, less greetings, animations and calls to other hosts. */
const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
  "workbench.reduceMotion": "on",
  "chat.disableAIFeatures": true,
  "files.autoSave": "off",
  "terminal.integrated.gpuAcceleration": "off",
  "remote.autoForwardPorts": false,
  "extensions.ignoreRecommendations": true,
  "telemetry.telemetryLevel": "off",
};

const which = (name: string): string =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => resolve(folder, name))
    .find((path) => existsSync(path)) ?? "";

export const python = (): string => join(dirname(realpathSync(which("shepherd-ls"))), "python");

/** Why the tests cannot run here, if they cannot. In CI that is a failure. */
export function obstacle(): string | false {
  const missing = ["code-server", "chromium", "shepherd-ls"].filter((name) => !which(name));
  const reason = missing.length
    ? `Not on PATH: ${missing.join(", ")}.`
    : !existsSync(VSIX) && "There is no shepherd-ls.vsix. Run `make vsix`.";
  if (reason && process.env.CI === "true") throw new Error(reason);
  return reason;
}

/** Where `.ci/install-tools` has installed the makers' agents. */
export const AGENTS = process.env.SHEPHERD_LS_TEST_AGENTS;

export const say = (text: string) => ({ content: [{ type: "text", text }] });

export const use = (name: string, input: object, words?: string) => ({
  content: [...(words ? say(words).content : []), { type: "tool_use", name, input }],
});

export const bash = (command: string, words?: string) => use("bash", { command }, words);

/** A command that never ends. The tool's usual time limit could end it under a slow test. */
export const endless = (first = "") => use("bash", { command: `${first}sleep 600`, timeout: 600 });

export class Rig {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "shepherd-vscode-")));
  readonly project = join(this.root, "shop");
  /** The model and the messages of each request that reached the model, as JSON. */
  readonly requests: string[] = [];
  /** Errors that reached the browser's console from our own code. */
  readonly errors: string[] = [];
  private readonly children: ChildProcess[] = [];
  private browser?: Browser;
  private model?: ChildProcess;
  /** Built from nothing, so that no key or setting of the user's gets in. */
  private readonly env: NodeJS.ProcessEnv = {
    // The launcher of code-server needs the Node.js that lies beside it.
    PATH: [dirname(which("code-server")), process.env.PATH].join(delimiter),
    HOME: join(this.root, "home"),
    SHEPHERD_LS_HOME: join(this.root, "state"),
    SHEPHERD_LS_BACKEND: process.env.SHEPHERD_LS_BACKEND,
    LANG: "C.UTF-8",
    EXTENSIONS_GALLERY: "{}",
  };

  write(path: string, data: string | Buffer): void {
    const file = resolve(this.project, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, data);
  }

  read(path: string, encoding: BufferEncoding = "utf8"): string | undefined {
    const file = resolve(this.project, path);
    return existsSync(file) ? readFileSync(file, encoding) : undefined;
  }

  settings(more: object): void {
    this.write("../data/User/settings.json", JSON.stringify({ ...SETTINGS, ...more }));
  }

  /** What the model does for the next agent that asks. */
  plan(...turns: object[]): void {
    this.order(turns);
  }

  planForAgent(...turns: unknown[][]): void {
    this.order({ agent: turns });
  }

  /** Ends a turn that is `held`. */
  goOn(): void {
    this.order("go on");
  }

  forgetPlans(): void {
    this.order("forget");
  }

  private order(order: unknown): void {
    this.model?.stdin?.write(`${JSON.stringify(order)}\n`);
  }

  /** The text of the conversation's box, as it is kept on disk. */
  draft(): unknown {
    const drafts = join(this.root, "data/User/globalStorage/shepherd-ls.shepherd-ls/drafts");
    return JSON.parse(this.read(join(drafts, readdirSync(drafts)[0] ?? "", "text.json")) ?? "");
  }

  async cli(...argv: string[]): Promise<string> {
    return (
      await run(which("shepherd-ls"), ["-C", this.project, ...argv], {
        env: this.env,
        maxBuffer: Infinity,
      })
    ).stdout;
  }

  /** The language servers below the code-server that this rig started. */
  async servers(): Promise<number[]> {
    const { stdout } = await run("ps", ["-A", "-o", "pid=,ppid=,args="]);
    const all = stdout
      .trim()
      .split("\n")
      .map((line) => line.trim().split(/\s+/));
    const below = (parent: string): string[][] =>
      all
        .filter(([, ppid]) => ppid === parent)
        .flatMap((child) => [child, ...below(child[0] ?? "")]);
    return this.children
      .flatMap(({ pid }) => below(String(pid)))
      .filter((words) => words.join(" ").endsWith("shepherd-ls serve"))
      .map(([pid]) => Number(pid));
  }

  /** The background processes that own this rig's runs. */
  async owners(): Promise<number[]> {
    const { stdout } = await run("ps", ["-A", "-ww", "-o", "pid=,args="]);
    return stdout
      .split("\n")
      .filter((line) => line.includes("shepherd_ls.runtime.owner") && line.endsWith(this.project))
      .map((line) => parseInt(line));
  }

  async start(scale = 1): Promise<Workbench> {
    for (const folder of ["home", "data/logs"])
      mkdirSync(join(this.root, folder), { recursive: true });
    // The editor takes its PATH from a login shell, which would reset it.
    this.write("../home/.profile", 'PATH="$RIG_PATH"\n');
    Object.assign(this.env, { SHELL: "/bin/sh", RIG_PATH: process.env.PATH });
    this.model = this.spawn(python(), ["test/model.py"], this.requests, {
      PYTHONPATH: resolve("../.."),
    });

    const folders = [
      "--user-data-dir",
      join(this.root, "data"),
      "--extensions-dir",
      join(this.root, "extensions"),
    ];
    await run(which("code-server"), [...folders, "--install-extension", VSIX], { env: this.env });
    await until("the model to listen", () => this.requests.length > 0);
    Object.assign(this.env, { ANTHROPIC_BASE_URL: this.requests.shift(), ANTHROPIC_API_KEY: KEY });

    const log: string[] = [];
    const quiet = [
      "telemetry",
      "update-check",
      "proxy",
      "workspace-trust",
      "getting-started-override",
    ].map((name) => `--disable-${name}`);
    this.spawn(
      which("code-server"),
      [...folders, "--bind-addr", "127.0.0.1:0", "--auth", "none", ...quiet],
      log,
    );
    this.browser = await chromium.launch({
      executablePath: which("chromium"),
      args: ["--disable-gpu", "--disable-quic"],
      timeout: PATIENCE,
    });
    const url = () => /http:\/\/127\.0\.0\.1:\d+/.exec(log.join())?.[0];
    await until("code-server to listen", url);

    const page = await this.browser.newPage({
      viewport: { width: 1280, height: 760 },
      deviceScaleFactor: scale,
      reducedMotion: "reduce",
      permissions: ["clipboard-read", "clipboard-write"],
    });
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", ({ stack = "" }) => {
      if (/(trace|conversation)\.js/.test(stack)) this.errors.push(stack);
    });
    await page.goto(`${url() ?? ""}/?folder=${this.project}`);
    const workbench = new Workbench(page);
    await workbench.calm();
    await workbench.status("Shepherd").waitFor({ timeout: 3 * PATIENCE });
    return workbench;
  }

  /** Keeps a picture of the window and the logs in out/, to explain a failure. */
  async keepEvidence(name: string): Promise<void> {
    const folder = join("out", "failures", name.replace(/\W+/g, "-"));
    cpSync(join(this.root, "data", "logs"), folder, { recursive: true });
    await this.browser
      ?.contexts()[0]
      ?.pages()[0]
      ?.screenshot({ path: join(folder, "window.png") });
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    for (const child of this.children) {
      if (!child.pid || child.exitCode !== null) continue;
      process.kill(-child.pid, "SIGKILL");
      await once(child, "exit");
    }
    // Most leave by themselves just now, which is as good.
    await run("kill", ["-KILL", ...(await this.owners()).map(String)]).catch(() => undefined);
    // Layers are read-only, and the jail leaves folders of mode 000.
    await run("sh", ["-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', this.root]);
  }

  private spawn(program: string, argv: string[], lines: string[], env = {}): ChildProcess {
    const child = spawn(program, argv, {
      env: { ...this.env, ...env },
      detached: true,
    });
    createInterface(child.stdout).on("line", (line) => lines.push(line));
    child.stderr.pipe(
      createWriteStream(join(this.root, "data", "logs", `${basename(program)}.log`)),
    );
    this.children.push(child);
    return child;
  }
}
