import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Explorer } from '../../extension/graph/explorer';
import { fitted, nextTowards, type Point, type Rect } from '../../extension/graph/geometry';
import { around, type GraphNode, nodesOf, search } from '../../extension/graph/model';
import type { Link } from '../../extension/graph/order';
import { sceneOf } from '../../extension/graph/scene';

const SCREEN = { width: 1100, height: 700 };

const task = (name: string, ...deps: string[]): GraphNode => ({
  id: `task ${name}`,
  kind: 'task',
  name,
  package: name.slice(0, name.lastIndexOf(':') + 1),
  dependsOn: deps.map((dep) => `task ${dep}`),
});

/** 100 packages of five tasks, between one install and one group. */
const MONOREPO = [
  task('install'),
  ...Array.from({ length: 100 }, (_, i) => [
    task(`p${i}:gen`, 'install'),
    task(`p${i}:build`, `p${i}:gen`, ...(i ? [`p${i >> 1}:build`, `p${Math.floor(i / 7)}:build`] : [])),
    task(`p${i}:lint`, 'install'),
    task(`p${i}:test`, `p${i}:build`),
    task(`p${i}:check`, `p${i}:test`, `p${i}:lint`),
  ]).flat(),
  task('ci', ...Array.from({ length: 100 }, (_, i) => `p${i}:check`)),
];

const overlap = (a: Rect, b: Rect) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
/** A curve stays within the rectangle that its ends span. */
const spanned = (a: Point, b: Point): Rect => ({
  x: Math.min(a.x, b.x),
  y: Math.min(a.y, b.y),
  width: Math.abs(a.x - b.x),
  height: Math.abs(a.y - b.y),
});

function reaches(links: Link[], from: string, to: string): boolean {
  const reached = new Set([from]);
  for (const id of reached) for (const link of links) if (link.from === id) reached.add(link.to);
  return reached.has(to);
}

function faultsOf(nodes: GraphNode[], isOpen: (id: string) => boolean): string[] {
  const { boxes, edges, boxOf } = sceneOf(nodes, isOpen);
  const faults: string[] = [];
  const isIn = (frame: (typeof boxes)[number], id: string) => frame.nodes.some((node) => node.id === id);
  for (const a of boxes)
    for (const b of boxes)
      if (a !== b && !isIn(a, b.id) && !isIn(b, a.id) && overlap(a.frame ?? a, b.frame ?? b))
        faults.push(`${a.id} covers ${b.id}`);
  for (const { from, to, points } of edges) {
    const stretches = points.slice(1).map((point, index) => spanned(points[index], point));
    for (const box of boxes) {
      const obstacle = box.frame && !isIn(box, from) && !isIn(box, to) ? box.frame : box;
      if (stretches.some((stretch) => overlap(stretch, obstacle))) faults.push(`${from} → ${to} is behind ${box.id}`);
      const end = box.id === from ? points[0] : box.id === to ? points.at(-1) : undefined;
      const isOnSide = end && [box.x, box.x + box.width].includes(end.x) && end.y === box.y + box.height / 2;
      if (end && !isOnSide) faults.push(`${from} → ${to} misses ${box.id}`);
    }
  }
  const deps = nodes.flatMap(({ id, dependsOn }) => dependsOn.map((dep) => [boxOf.get(dep), boxOf.get(id)]));
  const real = new Set(deps.map(String));
  for (const { from, to } of edges) if (!real.has(`${from},${to}`)) faults.push(`${from} → ${to} is made up`);
  for (const [from, to] of deps) if (!reaches(edges, from, to)) faults.push(`no way from ${from} to ${to}`);
  return faults;
}

describe('the layout', () => {
  it('draws every dependency and no other, and nothing behind a box, whatever is open, cycles included', () => {
    const drafts = fc.array(fc.tuple(fc.nat(6), fc.array(fc.nat(), { maxLength: 4 })), { maxLength: 50, size: 'max' });
    const property = fc.property(drafts, fc.nat(127), fc.boolean(), (tasks, open, hasCycles) => {
      const names = tasks.map(([group], i) => `${group ? `p${group}:` : ''}${'t'.repeat(1 + (i % 5) * 6)}${i}`);
      const nodes = tasks.map(([, deps], i) =>
        task(names[i], ...deps.flatMap((dep) => names[dep % (hasCycles ? names.length : i)] ?? [])),
      );
      expect(faultsOf(nodes, (id) => !!(open & (1 << Number(id.at(-2)))))).toEqual([]);
    });
    fc.assert(property, { seed: 24, numRuns: 100 });
  });

  it('keeps 500 tasks apart', () => {
    expect(faultsOf(MONOREPO, (id) => id.endsWith('3:'))).toEqual([]);
  });

  it('wraps tasks that nothing orders into columns', () => {
    const { width, height } = sceneOf(
      Array.from({ length: 500 }, (_, i) => task(`t${i}`)),
      () => false,
    );
    expect(width / height).toBeGreaterThan(1);
    expect(width / height).toBeLessThan(3);
  });

  it('has the arrow keys follow a row, and reach a package from its tasks', () => {
    const { boxes } = sceneOf([task('a'), task('p:b', 'a'), task('p:c', 'p:b')], () => true);
    const next = (label: string, x: number, y: number) =>
      nextTowards(
        boxes.find((box) => box.label === label),
        { x, y },
        boxes,
      )?.label;
    expect([next('a', 1, 0), next('b', 1, 0), next('c', 1, 0), next('c', 0, -1)]).toEqual(['b', 'c', undefined, 'p']);
  });
});

describe('the nodes', () => {
  it('count what a package includes as its own, and leave out deps that do not exist', () => {
    const info = (prefix: string, directory: string, deps = []) => ({
      name: `${prefix}t`,
      prefix,
      directory,
      deps,
      needs: [],
    });
    const tasks = [info('', '/'), info('npm:', '/'), info('web:', '/web', ['t', 'nope']), info('web:npm:', '/web')];
    const nodes = nodesOf({ tasks: [...tasks, info('web:ui:', '/web/ui')], services: [] });
    expect(nodes.map((node) => node.package)).toEqual(['', '', 'web:', 'web:', 'web:ui:']);
    expect(nodes[2].dependsOn).toEqual(['task t']);
  });

  it("in focus are a task's deps and dependents, and not their other relations", () => {
    const nodes = [task('a'), task('b', 'a'), task('sibling', 'a'), task('other'), task('c', 'b', 'other')];
    expect(around(nodes, 'task b').map(({ name }) => name)).toEqual(['a', 'b', 'c']);
  });

  it('are found by the words of their names and states, an exact name first', () => {
    const nodes = [task('lint'), task('web:test'), task('test')];
    const found = (query: string) =>
      search(nodes, query, (id) => (id === 'task lint' ? 'stale: a.test.ts changed' : 'failed')).map(
        ({ name }) => name,
      );
    expect([found('Test'), found('failed web'), found(' ')]).toEqual([['test', 'web:test', 'lint'], ['web:test'], []]);
  });
});

describe('the view', () => {
  function explore(nodes: GraphNode[], saved = {}) {
    const explorer = new Explorer(saved, () => SCREEN);
    explorer.setNodes(nodes);
    return explorer;
  }
  function onScreen(explorer: Explorer, id: string): number[] {
    const [{ x, y, scale }, box] = [explorer.view, explorer.box(id)];
    return [x + box.x * scale, y + box.y * scale, scale * 100].map(Math.round);
  }

  it('opens on 500 tasks with closed packages, large enough to read, at the first task', () => {
    const explorer = explore(MONOREPO);
    const [x, y, percent] = onScreen(explorer, 'task install');
    expect([explorer.scene.boxes.length, percent]).toEqual([102, 85]);
    expect(overlap({ x, y, width: 1, height: 1 }, { x: 0, y: 0, ...SCREEN })).toBe(true);
  });

  it('opens on a small project with its packages open', () => {
    expect(explore(MONOREPO.slice(0, 11)).scene.boxes.filter(({ frame }) => frame)).toHaveLength(2);
  });

  it('fits a resized screen, until the user moves it', () => {
    let screen = SCREEN;
    const explorer = new Explorer({}, () => screen);
    const resizedTo = (width: number) => {
      screen = { ...SCREEN, width };
      explorer.reframe();
      return explorer.view;
    };
    explorer.setNodes([task('a'), task('b', 'a')]);
    expect(resizedTo(2000)).toEqual(fitted(explorer.scene, screen));
    const panned = { ...explorer.view, x: 7 };
    explorer.view = panned;
    expect(resizedTo(1000)).toEqual(panned);
    explorer.fit();
    expect(resizedTo(200)).toEqual(fitted(explorer.scene, screen));
  });

  it('holds a package still while it opens and closes', () => {
    const explorer = explore(MONOREPO);
    const before = onScreen(explorer, 'package p40:');
    for (const count of [107, 102]) {
      explorer.toggle('package p40:');
      expect([onScreen(explorer, 'package p40:'), explorer.scene.boxes.length]).toEqual([before, count]);
    }
  });

  it('stays through an edit, a broken build file, a focus and a reload', () => {
    const explorer = explore(MONOREPO);
    explorer.goTo('task p40:test');
    const before = onScreen(explorer, 'task p40:test');
    const edited = [task('fetch'), task('install', 'fetch'), ...MONOREPO.slice(1)];
    explorer.setNodes(edited);
    explorer.setNodes([]);
    explorer.setNodes(edited);
    expect(onScreen(explorer, 'task p40:test')).toEqual(before);
    explorer.focus('task p3:lint');
    const reloaded = explore(edited, JSON.parse(JSON.stringify(explorer.saved)));
    expect(reloaded.shown.map(({ name }) => name)).toEqual(['fetch', 'install', 'p3:lint', 'p3:check', 'ci']);
    reloaded.focus(undefined);
    expect(onScreen(reloaded, 'task p40:test')).toEqual(before);
  });

  it('leaves a focus whose task has gone, or that hides a match', () => {
    const explorer = explore(MONOREPO);
    explorer.focus('task p3:lint');
    explorer.goTo('task p4:lint');
    expect([explorer.shown.length, explorer.box('task p4:lint').label]).toEqual([502, 'lint']);
    explorer.focus('task ci');
    explorer.setNodes(MONOREPO.slice(0, -1));
    expect(explorer.shown).toHaveLength(501);
  });
});
