/** Asking for a task's arguments, each in the way that its type suggests. */

import { ask, choose } from "../dialogs";
import type { Json, Parameter, Task } from "../protocol";
import { asText } from "../words";

export async function askArguments(task: Task, tasks: Task[]): Promise<Json> {
  const values: Json = {};
  for (const [index, parameter] of task.parameters.entries()) {
    const title = `${task.name}: ${parameter.name} (${index + 1}/${task.parameters.length})`;
    const value = await askOne(
      title,
      parameter,
      tasks.filter((other) => other !== task),
    );
    if (value !== undefined) values[parameter.name] = value;
  }
  return values;
}

/** Nothing stands for the parameter's default. The server has the last word on what fits. */
async function askOne(title: string, parameter: Parameter, others: Task[]): Promise<unknown> {
  const type = parameter.type.replace(/^Optional\[(.*)\]$/, "$1").replace(/ \| None$/, "");
  const choices =
    parameter.choices ??
    (type === "bool"
      ? [true, false]
      : /^(\w+\.)?Task\b/.test(type)
        ? others.map((each) => each.name)
        : undefined);
  if (choices) {
    const items = choices
      .map((value) => ({ label: asText(value), value }))
      .filter(({ value }) => parameter.required || value !== parameter.default);
    const fallback = { label: asText(parameter.default), description: "default", value: undefined };
    return choose<unknown>(title, parameter.required ? items : [fallback, ...items]);
  }

  const isJson = /^(list|dict|tuple|set)\b/i.test(type);
  const check = (text: string) => {
    if (type === "int" && !/^[+-]?\d+$/.test(text)) return "Type a whole number.";
    if (type === "float" && !Number.isFinite(Number(text))) return "Type a number.";
    return isJson && !parses(text) ? 'Type JSON, such as ["a", "b"].' : undefined;
  };
  const fallback = parameter.required
    ? ""
    : ` Leave it empty for ${JSON.stringify(parameter.default)}.`;
  const hint = `${parameter.type}${isJson ? ", as JSON" : ""}.${fallback}`;
  // The server reads text by the parameter's type, as it does for `--arg`.
  return (await ask(title, { hint, check, optional: !parameter.required })) || undefined;
}

function parses(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
