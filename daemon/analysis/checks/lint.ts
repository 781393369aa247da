// Warnings about how tasks and services fit together. None of them stops a run.
import { addToGroup } from '../../../schema/groups';
import { dependentsIndex, type Reaches, reachability } from '../graph';
import type { Definition, Instance } from '../model';
import { visibleFrom } from '../names';
import { ancestorsOf, portablePath } from '../paths';
import { isSource } from '../patterns/sources';
import { type Problem, warning } from '../problem';
import type { Output, Task, Work } from '../resolved';
import { shownPattern } from '../shown';
import type { Leaf } from '../text/located';
import { losesFailure } from './lost-failure';

/** Writers of one path are compared in pairs, so only so many are. */
const MOST_WRITERS = 12;

type Writers = Map<string, { task: Task; output: Output }[]>;

export function lint(works: Work[]): Problem[] {
  const writers: Writers = new Map();
  for (const task of works.filter((work) => work.kind === 'task')) {
    for (const output of task.outputs)
      if (!output.pattern.glob && !task.definition.imported?.install)
        addToGroup(writers, output.path, { task, output });
  }
  const definitions = works.map(({ definition }) => definition);
  const reaches = reachability(definitions);
  return [
    ...works.flatMap(duplicates),
    ...works.flatMap((work) => (work.kind === 'task' ? lostFailures(work) : [])),
    ...portClashes(works, reaches),
    ...twoWriters(writers, reaches, dependentsIndex(definitions)),
    ...missingDeps(works, writers, reaches),
  ];
}

function duplicates({ definition }: Work): Problem[] {
  const { deps = [], needs = [], src = [], at } = definition.fields;
  const isOwn = (leaf: Leaf) => leaf.at.file === at.file && leaf.at.start >= at.start && leaf.at.end <= at.end;
  return [deps, needs.filter((need) => 'value' in need), src].flatMap((list) => {
    const first = new Map<string, Leaf>();
    return list.filter(isOwn).flatMap((leaf) => {
      const earlier = first.get(leaf.value);
      if (!earlier) first.set(leaf.value, leaf);
      return earlier
        ? warning('duplicate', leaf.at, `"${leaf.value}" is listed twice`, {
            related: [{ at: earlier.at, message: 'first listed here' }],
          })
        : [];
    });
  });
}

function lostFailures({ definition: { fields }, shell, image }: Task): Problem[] {
  const isOnWindows = !image && (fields.platform?.os?.value ?? process.platform).startsWith('win');
  if (shell ? !/(^|[/\\])(ba|da|a|k|mk|z)?sh(\.exe)?$/.test(shell) : isOnWindows) return [];
  const message = 'the shell goes on when a command in the middle of this block fails. Start it with "set -e"';
  return (fields.cmds ?? [])
    .map((command) => ('cmd' in command ? command.cmd : command))
    .filter(({ value, isLiteral }) => !isLiteral && losesFailure(value))
    .map(({ at }) => warning('lost-failure', at, message));
}

/** `up` starts all services together. A task's ports clash only with those of what it needs. */
function* portClashes(works: Work[], reaches: Reaches): Generator<Problem> {
  const byPort = new Map<number, { work: Work; port: Work['ports'][number] }[]>();
  for (const work of works.toSorted((a, b) => Number(a.kind === 'task') - Number(b.kind === 'task'))) {
    for (const port of work.ports) {
      if (!port.host) continue;
      const others = byPort.get(port.host) ?? [];
      const runsBeside = (other: Work) =>
        other === work ||
        (other.kind === 'service' && (work.kind === 'service' || reaches(work.definition, other.definition)));
      const other = others.find((candidate) => candidate.port.protocol === port.protocol && runsBeside(candidate.work));
      addToGroup(byPort, port.host, { work, port });
      if (!other) continue;
      // Naming the other's number would give this one's value away too.
      const subject = port.shown || other.port.shown ? 'this port' : `port ${port.host}`;
      const message = `${subject} is also published by ${other.work.kind} ${other.work.name}`;
      yield warning('port-clash', port.at, message, { related: [{ at: other.port.at, message: 'published here' }] });
    }
  }
}

function* twoWriters(
  writers: Writers,
  reaches: Reaches,
  dependentsOf: (definition: Definition) => Set<Definition>,
): Generator<Problem> {
  for (const [path, direct] of writers) {
    const above = [...ancestorsOf(path)].flatMap((ancestor) => writers.get(ancestor) ?? []);
    const all = [...direct, ...above].slice(0, MOST_WRITERS);
    for (const [index, a] of direct.slice(0, MOST_WRITERS).entries()) {
      for (const b of all.slice(index + 1)) {
        const [first, second] = [a.task.definition, b.task.definition];
        // One after the other is an order that the user chose.
        if (reaches(first, second) || reaches(second, first)) continue;
        const [afterA, afterB] = [dependentsOf(first), dependentsOf(second)];
        const isAfterBoth = (definition: Definition) => afterA.has(definition) && afterB.has(definition);
        for (const reader of [...afterA].filter(
          (each) => isAfterBoth(each) && !each.deps.some(({ target }) => isAfterBoth(target)),
        )) {
          const shown = a.output.pattern.shown ?? b.output.pattern.shown;
          const message = `${reader.name} depends on ${a.task.name} and ${b.task.name}, which both write ${shown ?? portablePath(reader.instance.directory, path)}, in no set order`;
          const related = [a, b].map(({ task, output }) => ({ at: output.at, message: `${task.name} writes it` }));
          yield warning('two-writers', reader.key.at, message, { related });
        }
      }
    }
  }
}

function* missingDeps(works: Work[], writers: Writers, reaches: Reaches): Generator<Problem> {
  const namesIn = new Map<Instance, Map<Definition, string>>();
  const nameOf = (definition: Definition, from: Instance) => {
    const names = namesIn.get(from) ?? new Map([...visibleFrom(from, 'task')].map(([name, task]) => [task, name]));
    namesIn.set(from, names);
    return names.get(definition);
  };
  for (const { definition, sources } of writers.size ? works : []) {
    for (const pattern of sources.includes.filter(({ isImplied }) => !isImplied)) {
      const { base, at } = pattern;
      const found = [base, ...ancestorsOf(base)].map((candidate) => writers.get(candidate) ?? []);
      // What its writer reads too, such as a lock file, exists without it.
      const isSettled = ({ task }: { task: Task }) =>
        isSource(task.sources, base) || reaches(definition, task.definition);
      if (found.some((list) => list.some(isSettled))) continue;
      for (const { task, output } of found.flat()) {
        const name = !reaches(task.definition, definition) && nameOf(task.definition, definition.instance);
        if (!name) continue;
        yield warning(
          'missing-dep',
          at,
          `"${shownPattern(pattern)}" is an output of ${name}, which ${definition.key.value} does not depend on`,
          { related: [{ at: output.at, message: `${name} writes it` }], subject: name, owner: definition.key.at },
        );
        break;
      }
    }
  }
}
