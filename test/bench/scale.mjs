// node test/bench/scale.mjs [shape…]: how the time to load grows from 1,250 tasks to 5,000. Linear growth is 4 at most.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { createProtocolConnection, StreamMessageReader, StreamMessageWriter } from 'vscode-languageserver/node';
import { printComparison, SWAGE, scratch, swage, write } from './rig.mjs';

const [SMALL, LARGE] = [1250, 5000];
const SAMPLES = Number(process.env.SAMPLES ?? 3);
/** Of a lattice of files, which may be only so deep. */
const LAYERS = 25;

const range = (count) => Array.from({ length: count }, (_, i) => i);
const lines = (count, line) => `tasks:\n${range(count).map(line).join('\n')}\n`;

/** Task `i` depends on the tasks `next(i)`. With `reads`, it has an output and reads those of the tasks `reads(i)`. */
function oneFile(count, next, reads) {
  const below = (numbers) => numbers.filter((i) => i < count);
  const files = (i) => `, src: [in, ${below(reads(i)).map((j) => `out/${j}`)}], generates: [out/${i}]`;
  const task = (i) => `  t${i}: {deps: [${below(next(i)).map((j) => `t${j}`)}], cmds: [x]${reads ? files(i) : ''}}`;
  return { 'swage.yaml': lines(count, task), in: '' };
}

/** Each file has one task, and links to two files of the next layer. */
function manyFiles(count, key, inputs) {
  const width = count / LAYERS;
  const nameOf = (layer, i) => `${layer}-${i % width}.yaml`;
  const linking = (names, fields) => ({
    [key]: Object.fromEntries(names.map((path, i) => [`l${i}`, { path, with: inputs }])),
    envs: { V: '' },
    tasks: { t0: { deps: names.map((_, i) => `l${i}:t0`), cmds: ['x'], ...fields } },
  });
  const files = range(LAYERS).flatMap((layer) =>
    range(width).map((i) => {
      const next = layer + 1 < LAYERS ? [nameOf(layer + 1, i), nameOf(layer + 1, i + 1)] : [];
      return [nameOf(layer, i), linking(next, { src: ['in'], generates: [`out/${layer}-${i}`] })];
    }),
  );
  return { 'swage.yaml': linking(range(width).map((i) => nameOf(0, i))), in: '', ...Object.fromEntries(files) };
}

const one = (i) => [i + 1];
const two = (i) => [(i | 1) + 1, (i | 1) + 2];
const SHAPES = {
  chain: (count) => oneFile(count, one),
  'chain-files': (count) => oneFile(count, one, (i) => [i + 1, i + 2]),
  'lattice-files': (count) => oneFile(count, two, (i) => two(i + 2)),
  references: (count) => manyFiles(count, 'references'),
  'includes-with': (count) => manyFiles(count, 'includes', { V: '1' }),
};

/** From the start of the server until it reports a misspelt key. */
async function diagnostics(place, text) {
  const start = performance.now();
  const server = spawn(SWAGE, ['lsp'], place);
  const editor = createProtocolConnection(
    new StreamMessageReader(server.stdout),
    new StreamMessageWriter(server.stdin),
  );
  const published = new Promise((resolve) => editor.onNotification('textDocument/publishDiagnostics', resolve));
  editor.listen();
  const rootUri = pathToFileURL(place.cwd).href;
  await editor.sendRequest('initialize', { processId: null, rootUri, capabilities: {} });
  await editor.sendNotification('textDocument/didOpen', {
    textDocument: { uri: `${rootUri}/swage.yaml`, languageId: 'yaml', version: 1, text: text.replace('cmds', 'cmdz') },
  });
  await published;
  const ms = performance.now() - start;
  server.kill();
  await once(server, 'exit');
  swage(['daemon', 'stop'], place);
  return ms;
}

const cli =
  (...args) =>
  (place) =>
    swage([...args, '--no-daemon'], place).ms;
const MEASURES = {
  ls: cli('ls'),
  validate: cli('validate'),
  graph: cli('graph'),
  explain: cli('explain', 't0'),
  diagnostics,
};

const rows = [];
for (const shape of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SHAPES)) {
  const sizes = [LARGE, SMALL].map((count) => {
    const [place, files] = [scratch(`scale-${shape}-${count}`), SHAPES[shape](count)];
    const root = files['swage.yaml'];
    write(place.cwd, files);
    return { place, text: typeof root === 'string' ? root : JSON.stringify(root) };
  });
  for (const [name, measure] of Object.entries(MEASURES)) {
    const samples = [[], []];
    for (let round = 0; round < SAMPLES; round++) {
      for (const [index, { place, text }] of sizes.entries()) samples[index].push(await measure(place, text));
    }
    rows.push([`${shape}: ${name}`, ...samples, LARGE / SMALL]);
  }
}
printComparison(`${LARGE} tasks`, `${SMALL} tasks`, rows);
