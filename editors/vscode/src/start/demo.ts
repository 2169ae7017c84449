/** Turns that stand in for the model, so that the first run needs no key. Its tools really run. */

const bash = (command: string) => ({ tool: "bash", input: { command } });

export const DEMO = {
  prompt: "Demo: say hello",
  script: [
    bash("ls"),
    bash(
      `printf '%s\\n' 'echo "Hello from the jail."' > hello-shepherd.sh && sh hello-shepherd.sh`,
    ),
    bash(
      'for f in README.md README.rst README.txt README; do if [ -f "$f" ]; then ' +
        `text=$(sed '1s/[[:space:]]*$/ (hello from Shepherd)&/' "$f"; echo .); printf %s "\${text%.}" > "$f"; break; fi; done`,
    ),
    { text: "This is only a proposal: your files have not changed. Accept or discard each hunk." },
  ],
};
