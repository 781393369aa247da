// node test/bench/workspace.mjs: how long a workspace of 1,000 packages takes to load, beside one of 250. Linear growth is 4 at most.
import assert from 'node:assert';
import { printComparison, scratch, swage, write } from './rig.mjs';

const SAMPLES = Number(process.env.SAMPLES ?? 3);
const TURBO = {
  tasks: {
    topo: { dependsOn: ['^topo'] },
    build: { dependsOn: ['^build'], outputs: ['dist/**'] },
    test: { dependsOn: ['^build'] },
    lint: { dependsOn: ['^topo'] },
  },
};

/** Each package depends on the two before it, and every fifth has no `build`. */
function workspace(count) {
  const place = scratch(`workspace-${count}`);
  const manifest = (i) => ({
    name: `@scope/p${i}`,
    version: '1.0.0',
    scripts: { ...(i % 5 && { build: 'tsc' }), test: 'vitest', lint: 'eslint' },
    dependencies: Object.fromEntries([i - 1, i - 2].filter((j) => j >= 0).map((j) => [`@scope/p${j}`, '^1.0.0'])),
  });
  const members = Array.from({ length: count }, (_, i) => [`packages/p${i}/package.json`, manifest(i)]);
  write(place.cwd, {
    'package.json': { workspaces: ['packages/*'] },
    'turbo.json': TURBO,
    ...Object.fromEntries(members),
  });
  return { place, tasks: 2.8 * count + 4 };
}

const sizes = [workspace(1000), workspace(250)];
const COMMANDS = {
  'ls --no-status': (result, tasks) => assert.equal(result.tasks.length, tasks),
  validate: (result) => assert.deepEqual(result.diagnostics, []),
  graph: (result, tasks) => assert.equal(result.nodes.length, tasks),
  'explain build test lint': (result, tasks) => assert.equal(result.tasks.length, tasks),
};
const rows = Object.entries(COMMANDS).map(([command, check]) => {
  const samples = [[], []];
  for (let round = 0; round < SAMPLES; round++)
    for (const [index, { place, tasks }] of sizes.entries()) {
      const { ms, stdout } = swage([...command.split(' '), '--json', '--no-daemon'], place);
      check(JSON.parse(stdout), tasks);
      samples[index].push(ms);
    }
  return [`\`${command}\``, ...samples, 4];
});
printComparison('1,000 packages', '250 packages', rows);
