// The quick fix that turns a continuous task into a service, and every dep on it into a need.
import { service } from '../../schema/build-file';
import type { Definition, Model, TaskDefinition } from '../analysis/model';
import { type ParsedFile, parseBuildFile } from '../analysis/text/parse';
import { childOf, type YamlPair } from '../analysis/text/yaml-tree';
import { addLines, addToList, applyEdits, type Edit, linesOf, removal, scalarText } from './yaml-edits';

/** They are about results, which a service does not have. */
const DROPPED = ['generates', 'reports', 'pure', 'cache', 'timeout', 'args'];

type Step = (file: ParsedFile) => Edit | undefined;

/** One edit for each file, or undefined if the task has something that a service cannot. */
export function makeService(model: Model, task: TaskDefinition): Edit[] | undefined {
  const { fields, instance, key } = task;
  const own = entryOf(instance.file, task)?.value;
  const keys = own?.kind === 'map' ? own.pairs.map((pair) => pair.key.text) : [];
  const scripts = (fields.cmds ?? []).flatMap((command) => ('cmd' in command ? [] : command.value));
  const isPossible =
    keys.every((each) => each === 'cmds' || DROPPED.includes(each) || each in service.shape) &&
    scripts.length === fields.cmds?.length &&
    !instance.services.has(key.value) &&
    ![...model.tasks.values()].some(({ base }) => base === task);
  if (!isPossible) return undefined;

  const steps = new Map<ParsedFile, Step[]>();
  const add = (file: ParsedFile, ...more: Step[]) => steps.set(file, [...(steps.get(file) ?? []), ...more]);
  // A file that is included twice, or a base that two tasks extend, has each dep once.
  const done = new Set<string>();
  for (const user of [...model.tasks.values(), ...model.services.values()]) {
    const { file } = user.instance;
    const deps = childOf(entryOf(file, user)?.value, 'deps')?.value;
    for (const { written, target } of user.deps) {
      const place = `${written.at.file}:${written.at.start}`;
      const isOwn =
        deps?.kind === 'list' &&
        written.at.file === file.path &&
        deps.items.some(({ at }) => at.start === written.at.start);
      if (target !== task || !isOwn || done.has(place)) continue;
      done.add(place);
      add(file, ...depToNeed(user, written.value));
    }
  }
  const dropped = keys.filter((each) => DROPPED.includes(each));
  add(
    instance.file,
    ...dropped.map((name) => (file: ParsedFile) => removePair(file, childOf(entryOf(file, task)?.value, name))),
  );
  add(instance.file, commandsToCommand(task, scripts), ...moveToServices(task));

  const edits = [...steps].map(([file, ofFile]) => editOf(file, ofFile));
  return edits.every((edit) => edit !== undefined) ? edits : undefined;
}

function entryOf({ tree }: ParsedFile, { kind, key }: Definition): YamlPair | undefined {
  return childOf(childOf(tree, `${kind}s`)?.value, key.value);
}

function removePair(file: ParsedFile, pair: YamlPair | undefined): Edit | undefined {
  return pair && pair.value.at.start >= pair.key.at.end
    ? removal(file, { ...pair.key.at, end: pair.value.at.end })
    : undefined;
}

function depToNeed(user: Definition, name: string): Step[] {
  const addNeed: Step = (file) => {
    const entry = entryOf(file, user);
    return entry && addToList(file, entry, 'needs', name);
  };
  const removeDep: Step = (file) => {
    const deps = childOf(entryOf(file, user)?.value, 'deps');
    const items = deps?.value.kind === 'list' && !deps.value.isShared ? deps.value.items : [];
    const item = items.find((each) => each.kind === 'scalar' && each.text === name);
    return item && (items.length > 1 ? removal(file, item.at) : removePair(file, deps));
  };
  return [addNeed, removeDep];
}

function commandsToCommand(task: TaskDefinition, scripts: string[]): Step {
  // Each command had a shell of its own.
  const apart = (script: string) =>
    /^[\w ./:=@-]+$/.test(script) && !/^(cd|export|set) /.test(script)
      ? script
      : `(${script}${/[#\n]/.test(script) ? '\n' : ''})`;
  const script = scripts.length > 1 ? scripts.map(apart).join(' && ') : (scripts[0] ?? '');
  return (file) => {
    const map = entryOf(file, task)?.value;
    const pair = childOf(map, 'cmds');
    if (map?.kind !== 'map' || !pair || pair.value.at.start < pair.key.at.end) return undefined;
    const { start } = pair.key.at;
    const isBare = /^[\w./][\w ./=@&-]*$/.test(script) && / /.test(script.trim()) && script === script.trim();
    const separator = map.flow ? ', ' : (/\r?\n *$/.exec(file.text.slice(0, start))?.[0] ?? '\n');
    // A container service's command goes through a shell only if one is named.
    const shell = task.fields.image && !task.fields.shell ? `${separator}shell: /bin/sh` : '';
    const end = start + file.text.slice(start, pair.value.at.end).trimEnd().length;
    return { at: { ...pair.key.at, end }, text: `cmd: ${isBare ? script : scalarText(script)}${shell}` };
  };
}

function moveToServices(task: TaskDefinition): Step[] {
  const copy: Step = (file) => {
    const entry = entryOf(file, task);
    return entry && addLines(file, 'services', linesOf(file, { ...entry.key.at, end: entry.value.at.end }));
  };
  const remove: Step = (file) => {
    const tasks = childOf(file.tree, 'tasks');
    const isLast = tasks?.value.kind === 'map' && tasks.value.pairs.length === 1;
    return removePair(file, isLast ? tasks : entryOf(file, task));
  };
  return [copy, remove];
}

/** Each step works on the text that the one before has left, so no two can overlap. */
function editOf(original: ParsedFile, steps: Step[]): Edit | undefined {
  let file = original;
  for (const step of steps) {
    const edit = step(file);
    if (!edit) return undefined;
    file = parseBuildFile(file.path, applyEdits(file.text, [edit]));
  }
  if (file.problems.length > original.problems.length) return undefined;
  const [before, after] = [original.text, file.text];
  let [start, kept] = [0, 0];
  const shorter = Math.min(before.length, after.length);
  while (start < shorter && before[start] === after[start]) start++;
  while (kept < shorter - start && before.at(-1 - kept) === after.at(-1 - kept)) kept++;
  // Whole lines, since an edit cannot begin or end between CR and LF.
  start = start && before.lastIndexOf('\n', start - 1) + 1;
  while (kept > 0 && (before.at(-1 - kept) !== '\n' || after.at(-1 - kept) !== '\n')) kept--;
  return { at: { file: file.path, start, end: before.length - kept }, text: after.slice(start, after.length - kept) };
}
