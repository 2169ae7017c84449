import { deepStrictEqual, notStrictEqual, ok, rejects, strictEqual } from "node:assert";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { test } from "node:test";
import { COMMANDS, Environments } from "../src/environment";

/** Makes an environment of itself, and installs a wheel by running it. No registry is needed. */
const PYTHON = `#!/bin/sh
case $3 in
  venv) rm -rf "$5"; mkdir -p "$5/bin"; cp "$0" "$5/bin/python";;
  pip) . "$6";;
esac
`;

test("an install that is cancelled or fails leaves the working server", async (t) => {
  const root = mkdtempSync(join(tmpdir(), "shepherd-install-"));
  t.after(() => rmSync(root, { recursive: true }));
  const [python, wheel, storage] = [join(root, "python"), join(root, "wheel"), join(root, "kept")];
  writeFileSync(python, PYTHON, { mode: 0o755 });
  writeFileSync(wheel, "true");
  const environments = new Environments(storage, wheel);
  const install = (cancelAt = "") => {
    const abort = new AbortController();
    const doing = (message: string) => message === cancelAt && abort.abort(new Error("Cancelled"));
    return environments.install([python], { signal: abort.signal, doing, printed: () => null });
  };

  strictEqual(environments.current(), undefined);
  await install();
  const working = environments.current();
  ok(working);
  deepStrictEqual(readdirSync(join(working, COMMANDS)), ["shepherd-ls"]);

  await rejects(install("making an environment"), /Cancelled/);
  await rejects(install("downloading its dependencies"), /Cancelled/);
  writeFileSync(wheel, "false");
  await rejects(install(), /pip could not install/);
  strictEqual(environments.current(), working);
  deepStrictEqual(readdirSync(storage), [basename(working)]);

  writeFileSync(wheel, "true");
  await install();
  notStrictEqual(environments.current(), working);
  await environments.removeUnused();
  deepStrictEqual(readdirSync(storage), [basename(environments.current() ?? "")]);
});
