// node test/bench/language.mjs: our language server, in the daemon, beside yaml-language-server with our JSON Schema.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { createProtocolConnection, StreamMessageReader, StreamMessageWriter } from 'vscode-languageserver/node';
import { installPeers, MODULES, printComparison, SWAGE, scratch, swage, write } from './rig.mjs';

const SAMPLES = 20;
const SCHEMA = pathToFileURL(path.join(import.meta.dirname, '../../schema/build-file.schema.json')).href;
installPeers('yaml-language-server');

const task = (i) =>
  `  t${i}:\n    description: Task ${i}\n    image: node:20\n    deps: [${i ? `t${i - 1}` : ''}]\n    src:\n      - src\n    generates:\n      - out/${i}\n    cmds:\n      - echo ${i}\n`;
const LARGE = `tasks:\n${Array.from({ length: 200 }, (_, i) => task(i)).join('')}`;
const LINE = 1002;

async function editorOn(reader, writer, cwd, file) {
  const connection = createProtocolConnection(new StreamMessageReader(reader), new StreamMessageWriter(writer));
  const uri = pathToFileURL(path.join(cwd, file)).href;
  let awaited;
  connection.onNotification('textDocument/publishDiagnostics', (params) => {
    if (params.uri === uri && params.diagnostics.some(({ message }) => message.includes(awaited?.word)))
      awaited.resolve();
  });
  connection.onRequest('workspace/configuration', ({ items }) =>
    items.map(({ section }) =>
      section === 'yaml'
        ? { schemas: { [SCHEMA]: '*.yaml' }, schemaStore: { enable: false }, kubernetesCRDStore: { enable: false } }
        : {},
    ),
  );
  connection.onRequest(() => null);
  connection.listen();
  await connection.sendRequest('initialize', {
    processId: null,
    rootUri: pathToFileURL(cwd).href,
    capabilities: { workspace: { configuration: true } },
  });
  await connection.sendNotification('initialized', {});
  await connection.sendNotification('textDocument/didOpen', {
    textDocument: { uri, languageId: 'yaml', version: 0, text: LARGE.replace('  t100:\n', '  t100:\n\n') },
  });
  await sleep(2000);

  let version = 0;
  const setLine = (text) => {
    const range = { start: { line: LINE, character: 0 }, end: { line: LINE + 1, character: 0 } };
    connection.sendNotification('textDocument/didChange', {
      textDocument: { uri, version: ++version },
      contentChanges: [{ range, text: `${text}\n` }],
    });
  };
  const sample = async (action) => {
    const samples = [];
    for (let i = -3; i < SAMPLES; i++) {
      await sleep(400);
      const start = performance.now();
      await action();
      if (i >= 0) samples.push(performance.now() - start);
    }
    return samples;
  };
  return {
    completion: () =>
      sample(async () => {
        setLine(`    ${version % 2 ? 'ti' : 'tim'}`);
        const result = await connection.sendRequest('textDocument/completion', {
          textDocument: { uri },
          position: { line: LINE, character: 6 },
        });
        if (!(result.items ?? result).some(({ label }) => label === 'timeout'))
          throw new Error('"timeout" was not offered');
      }),
    diagnostics: () =>
      sample(async () => {
        const word = `bogus${version}`;
        setLine(`    ${word}: 1`);
        await new Promise((resolve) => {
          awaited = { word, resolve };
        });
      }),
  };
}

/** As the extension does: through the daemon. */
async function ours(place, file) {
  swage(['ls'], place);
  const control = net.connect(JSON.parse(swage(['daemon', 'status', '--json'], place).stdout).socket);
  control.write('{"jsonrpc":"2.0","id":1,"method":"lsp.open"}\n');
  const socket = net.connect(JSON.parse(await once(control, 'data')).result.socket);
  return editorOn(socket, socket, place.cwd, file);
}

const small = scratch('language-small');
write(small.cwd, {
  'swage.yaml': LARGE,
  ...Object.fromEntries(Array.from({ length: 10_000 }, (_, i) => [`src/${i % 100}/f${i}`, String(i)])),
  'load.yaml': {
    tasks: {
      flood: { cmds: ['yes a line of output'] },
      hash: { src: ['src'], cmds: ['find src -type f -exec touch {} +'] },
    },
  },
});
const large = scratch('language-large');
const packages = Array.from({ length: 499 }, (_, i) => `p${i}`);
write(large.cwd, {
  'swage.yaml': { references: Object.fromEntries(['big', ...packages].map((name) => [name, name])) },
  'big/swage.yaml': LARGE,
  ...Object.fromEntries(packages.map((name) => [`${name}/swage.yaml`, `tasks:\n${[0, 1, 2].map(task).join('')}`])),
  ...Object.fromEntries(['big', ...packages].map((name) => [`${name}/src/a`, ''])),
});

const peerProcess = spawn(
  process.execPath,
  [`${MODULES}/yaml-language-server/bin/yaml-language-server`, '--stdio'],
  small,
);
try {
  const [editor, peer] = [
    await ours(small, 'swage.yaml'),
    await editorOn(peerProcess.stdout, peerProcess.stdin, small.cwd, 'swage.yaml'),
  ];
  const quiet = await editor.completion();
  printComparison('Swage', 'yaml-language-server', [
    ['Completion after an edit', quiet, await peer.completion(), 0.5],
    ['Edit to diagnostics', await editor.diagnostics(), await peer.diagnostics(), 0.5],
  ]);

  const rows = [['500 build files', await (await ours(large, 'big/swage.yaml')).completion(), quiet, 3]];
  for (const [what, args] of [
    ['A build floods its log', ['flood']],
    ['A build hashes 10,000 files again and again', ['hash']],
  ]) {
    const script = 'trap exit TERM; while :; do "$@" & wait $!; done';
    const load = spawn('sh', ['-c', script, 'sh', SWAGE, ...args, '--file', 'load.yaml'], {
      ...small,
      stdio: 'ignore',
    });
    rows.push([what, await editor.completion(), quiet, 3]);
    load.kill();
    swage(['cancel'], small);
  }
  console.log();
  printComparison('Completion under load', 'Quiet', rows);
} finally {
  peerProcess.kill();
  for (const place of [small, large]) swage(['daemon', 'stop'], place);
}
process.exit(0);
