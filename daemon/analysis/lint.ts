// Warnings about how tasks and services fit together. None of them stops a run.
import { dependentsIndex, inOrder } from './graph';
import type { Leaf } from './located';
import type { Definition } from './model';
import { visibleFrom } from './names';
import { ancestorsOf, portablePath } from './paths';
import { type Problem, warning } from './problem';
import type { Output, Task, Work } from './resolved';
import { isSource } from './sources';

/** Writers of one path are compared in pairs, so only so many are. */
const MOST_WRITERS = 12;

type Writers = Map<string, { task: Task; output: Output }[]>;

export function lint(works: Work[]): Problem[] {
  const writers: Writers = new Map();
  for (const task of works.filter((work) => work.kind === 'task')) {
    for (const output of task.outputs)
      if (!writers.get(output.path)?.push({ task, output })) writers.set(output.path, [{ task, output }]);
  }
  const dependentsOf = dependentsIndex(works.map(({ definition }) => definition));
  return [
    ...works.flatMap(duplicates),
    ...portClashes(works),
    ...twoWriters(writers, dependentsOf),
    ...missingDeps(works, writers, dependentsOf),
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

/** `up` starts all services together. A task's ports clash only with those of what it needs. */
function* portClashes(works: Work[]): Generator<Problem> {
  const byPort = new Map<number, { work: Work; port: Work['ports'][number] }[]>();
  for (const work of works.toSorted((a, b) => Number(a.kind === 'task') - Number(b.kind === 'task'))) {
    for (const port of work.ports) {
      if (port.host === undefined) continue;
      const others = byPort.get(port.host) ?? [];
      const runsBeside = (other: Work) =>
        other === work ||
        (other.kind === 'service' &&
          (work.kind === 'service' || inOrder([work.definition]).includes(other.definition)));
      const other = others.find((candidate) => runsBeside(candidate.work));
      byPort.set(port.host, [...others, { work, port }]);
      if (!other) continue;
      const message = `port ${port.host} is also published by ${other.work.kind} ${other.work.name}`;
      yield warning('port-clash', port.at, message, { related: [{ at: other.port.at, message: 'published here' }] });
    }
  }
}

function* twoWriters(writers: Writers, dependentsOf: (definition: Definition) => Set<Definition>): Generator<Problem> {
  for (const [path, direct] of writers) {
    const above = [...ancestorsOf(path)].flatMap((ancestor) => writers.get(ancestor) ?? []);
    const all = [...direct, ...above].slice(0, MOST_WRITERS);
    for (const [index, a] of direct.slice(0, MOST_WRITERS).entries()) {
      for (const b of all.slice(index + 1)) {
        const [afterA, afterB] = [dependentsOf(a.task.definition), dependentsOf(b.task.definition)];
        // One after the other is an order that the user chose.
        if (afterA.has(b.task.definition) || afterB.has(a.task.definition)) continue;
        const isAfterBoth = (definition: Definition) => afterA.has(definition) && afterB.has(definition);
        for (const reader of [...afterA].filter(
          (each) => isAfterBoth(each) && !each.deps.some(({ target }) => isAfterBoth(target)),
        )) {
          const message = `${reader.name} depends on ${a.task.name} and ${b.task.name}, which both write ${portablePath(reader.instance.directory, path)}, in no set order`;
          const related = [a, b].map(({ task, output }) => ({ at: output.at, message: `${task.name} writes it` }));
          yield warning('two-writers', reader.key.at, message, { related });
        }
      }
    }
  }
}

function* missingDeps(
  works: Work[],
  writers: Writers,
  dependentsOf: (definition: Definition) => Set<Definition>,
): Generator<Problem> {
  for (const { definition, sources } of writers.size ? works : []) {
    for (const { base, at, text } of sources.includes) {
      const found = [base, ...ancestorsOf(base)].flatMap((candidate) => writers.get(candidate) ?? []);
      // What its writer reads too, such as a lock file, exists without it.
      const isSettled = ({ task }: { task: Task }) =>
        definition.deps.some(({ target }) => target === task.definition) ||
        isSource(task.sources, base) ||
        dependentsOf(task.definition).has(definition);
      if (!found.length || found.some(isSettled)) continue;
      const candidates = found.filter(({ task }) => !dependentsOf(definition).has(task.definition));
      for (const [name, visible] of visibleFrom(definition.instance, 'task')) {
        const writer = candidates.find(({ task }) => task.definition === visible);
        if (!writer) continue;
        const related = [{ at: writer.output.at, message: `${name} writes it` }];
        yield warning(
          'missing-dep',
          at,
          `"${text}" is an output of ${name}, which ${definition.key.value} does not depend on`,
          { related, subject: name, owner: definition.key.at },
        );
        break;
      }
    }
  }
}
