// The names of tasks and services in VS Code's tasks.json and launch.json.
import path from 'node:path';
import { visit } from 'jsonc-parser';
import type { Model } from '../analysis/model';
import { lookUp } from '../analysis/names';
import { isWithin, portablePath } from '../analysis/paths';
import type { Leaf } from '../analysis/text/located';
import type { Edit } from './yaml-edits';

const FILES = ['tasks.json', 'launch.json'];
/** They take a label, and ours are `swage: <task>`, with ` - <folder>` for all but the first project. */
const LABEL_KEYS = ['dependsOn', 'preLaunchTask', 'postDebugTask'];
const LABEL = 'swage: ';

export function editorTaskFilesIn(folder: string): string[] {
  return FILES.map((name) => path.join(folder, '.vscode', name));
}

/** `models` are outermost first. `nameOf` gives the name that a task's or a prefix's key is to have. */
export function editorTaskEdits(
  { file, text }: { file: string; text: string },
  models: Model[],
  nameOf: (key: Leaf) => string,
): Edit[] {
  const folder = path.dirname(path.dirname(file));
  const projects = models.filter(({ root }) => isWithin(folder, root.directory));
  const roots = projects.flatMap(({ instances }) => instances);
  const renamed = (name: string, rootFile = projects[0]?.root.file.path, kind: 'task' | 'service' = 'task') => {
    const root = roots.find((each) => each.file.path === rootFile && each.directory === path.dirname(rootFile));
    const { target, via = [] } = root ? lookUp(root, kind, name) : {};
    if (!target) return name;
    const last = target.imported ? name.split(':').slice(via.length).join(':') : nameOf(target.key);
    return [...via.map(({ prefix }) => nameOf(prefix)), last].join(':');
  };
  const relabelled = (label: string) => {
    const suffixOf = ({ root }: Model) => ` - ${portablePath(folder, root.directory)}`;
    const project = projects.find((each) => label.endsWith(suffixOf(each)));
    const suffix = project ? suffixOf(project) : '';
    return LABEL + renamed(label.slice(LABEL.length, label.length - suffix.length), project?.root.file.path) + suffix;
  };

  const strings = stringsIn(file, text);
  const byPath = new Map(strings.map(({ keys, value }) => [keys.join('\0'), value]));
  return strings.flatMap(({ keys, value, at }) => {
    const beside = (key: string) => byPath.get([...keys.slice(0, -1), key].join('\0'));
    const key = String(keys.findLast((each) => typeof each === 'string'));
    const given = beside('file');
    let next = value;
    if ((key === 'task' || key === 'service') && beside('type') === 'swage')
      next = renamed(value, given && path.resolve(folder, given), key);
    else if ([...LABEL_KEYS, 'label'].includes(key) && value.startsWith(LABEL)) next = relabelled(value);
    return next === value ? [] : { at, text: JSON.stringify(next) };
  });
}

function stringsIn(file: string, text: string) {
  const strings: (Leaf & { keys: (string | number)[] })[] = [];
  visit(text, {
    onLiteralValue(value, start, length, _line, _column, keysOf) {
      if (typeof value === 'string') strings.push({ value, keys: keysOf(), at: { file, start, end: start + length } });
    },
  });
  return strings;
}
