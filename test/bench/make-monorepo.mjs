// Generates the same synthetic monorepo for Swage and for Turborepo.
// With `trace`, every build appends its package's name to that file, so that real executions can be counted.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { write } from './rig.mjs';

const DEPTH = 10;
const IGNORED = ['dist', 'node_modules', '.turbo'];
const json = (value) => `${JSON.stringify(value, null, 2)}\n`;
const quote = JSON.stringify; // a JSON string is also a YAML scalar
const list = (items) => `[${items.map((item) => quote(item)).join(', ')}]`;
const lines = (...parts) => `${parts.flat().join('\n')}\n`;

// Seeded linear congruential generator: returns n => integer in [0, n).
function random(seed) {
  let state = seed;
  return (n) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * n);
  };
}

// Layered DAG: one dependency in the layer just below (which fixes the depth), up to two more in
// any lower layer. Nothing depends on the last package. `command` also reads the deps' outputs.
export function makeGraph({ packages, seed = 1, trace }) {
  const pick = random(seed);
  const width = Math.ceil(packages / DEPTH);
  return Array.from({ length: packages }, (_, i) => {
    const below = i - (i % width); // how many packages the lower layers hold
    const ids = below ? [below - 1 - pick(width), ...Array.from({ length: pick(3) }, () => pick(below))] : [];
    const name = `p${i}`;
    const deps = [...new Set(ids)].sort((a, b) => a - b).map((id) => `p${id}`);
    const reads = ['src/*', ...deps.map((dep) => `../${dep}/dist/out.txt`)].join(' ');
    const build = `mkdir -p dist && cat ${reads} | cksum > dist/out.txt`;
    return { name, deps, command: trace ? `echo ${name} >> '${trace}' && ${build}` : build };
  });
}

// Each entry maps a graph to { relative path: contents }.
const CONFIGS = {
  swage: (graph) => ({
    'swage.yaml': lines(
      'references:',
      graph.map((p) => `  ${p.name}: packages/${p.name}`),
      'tasks:',
      '  all:',
      `    deps: ${list(graph.map((p) => `${p.name}:build`))}`,
    ),
    ...perPackage(graph, 'swage.yaml', (p) =>
      lines(
        p.deps.length ? ['references:', ...p.deps.map((d) => `  ${d}: ../${d}`)] : [],
        'tasks:',
        '  build:',
        p.deps.length ? `    deps: ${list(p.deps.map((d) => `${d}:build`))}` : [],
        '    src: [src]',
        '    generates: [dist]',
        '    cmds:',
        `      - ${quote(p.command)}`,
      ),
    ),
  }),

  // Default inputs (the package's non-ignored files) let turbo take hashes from the git index.
  turbo: (graph) => ({
    'package.json': json({ name: 'root', private: true, packageManager: 'npm@11.0.0', workspaces: ['packages/*'] }),
    'package-lock.json': json({
      name: 'root',
      lockfileVersion: 3,
      requires: true,
      packages: Object.fromEntries([
        ['', { name: 'root', workspaces: ['packages/*'] }],
        ...graph.flatMap((p) => [
          [`node_modules/${p.name}`, { resolved: `packages/${p.name}`, link: true }],
          [`packages/${p.name}`, { version: '1.0.0', dependencies: npmDeps(p) }],
        ]),
      ]),
    }),
    'turbo.json': json({
      noUpdateNotifier: true,
      remoteCache: { enabled: false },
      tasks: { build: { dependsOn: ['^build'], outputs: ['dist/**'] } },
    }),
    ...perPackage(graph, 'package.json', (p) =>
      json({ name: p.name, version: '1.0.0', scripts: { build: p.command }, dependencies: npmDeps(p) }),
    ),
  }),
};
const npmDeps = (p) => Object.fromEntries(p.deps.map((dep) => [dep, '*']));
const perPackage = (graph, file, render) =>
  Object.fromEntries(graph.map((p) => [`packages/${p.name}/${file}`, render(p)]));

const writeConfig = (dir, tool, graph) => write(dir, CONFIGS[tool](graph));

export function makeMonorepo(dir, { tool, graph, files }) {
  if (fs.existsSync(dir) && fs.readdirSync(dir).length) throw new Error(`${dir} is not empty`);
  write(dir, { '.gitignore': lines(IGNORED) });
  writeConfig(dir, tool, graph);
  for (const { name } of graph) {
    const src = path.join(dir, 'packages', name, 'src');
    fs.mkdirSync(src, { recursive: true });
    for (let i = 0; i < files; i++) {
      // About 0.5 kB, different in every file.
      const body = Array.from({ length: 16 }, (_, n) => `export const ${name}_f${i}_v${n} = ${n};`);
      fs.writeFileSync(path.join(src, `f${i}.js`), lines(body));
    }
  }
  // One pack instead of a loose object per file; no background gc to disturb timings.
  const settings = [
    'user.name=bench',
    'user.email=bench@example.invalid',
    'commit.gpgsign=false',
    'gc.auto=0',
    'core.bigFileThreshold=1',
  ];
  const git = (...args) => execFileSync('git', [...settings.flatMap((s) => ['-c', s]), ...args], { cwd: dir });
  git('init', '-q', '-b', 'main');
  git('add', '-A');
  git('commit', '-q', '-m', 'Generate monorepo');
}
