// Builds dist/. Separate bundles keep each start-up small: the CLI loads no YAML, zod, Docker or Kubernetes code.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { build } from 'esbuild';

const { version } = JSON.parse(fs.readFileSync('package.json', 'utf8'));
const outdir = process.argv[2] ?? 'dist';

const common = {
  bundle: true,
  minify: !process.env.SWAGE_DEBUG_BUILD,
  sourcemap: process.env.SWAGE_DEBUG_BUILD ? 'inline' : false,
  metafile: true,
  write: false,
  outdir,
  logLevel: 'warning',
  platform: 'node',
  target: 'node20',
  // Bundles that `loadBundle` runs have `require` alone.
  supported: { 'dynamic-import': false },
  mainFields: ['module', 'main'],
  external: ['vscode', '*.node', 'bufferutil', 'utf-8-validate'],
  define: { __SWAGE_BUILD__: JSON.stringify({ version, builtAt: Date.now() }) },
};

/** Commander loads child_process for a feature that the CLI does not use, at a cost of several milliseconds. */
const lazyChildProcess = {
  name: 'lazy-child-process',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:child_process$/ }, ({ importer }) =>
      importer.includes('commander') ? { path: 'child_process', namespace: 'lazy' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'lazy' }, () => ({
      contents: 'exports.spawn = (...args) => require("child_process").spawn(...args);',
    }));
  },
};

/**
 * esbuild copies a module's properties for each default import of it, which adds up to milliseconds at every start.
 * These modules are imported by default only.
 */
const plainBuiltins = {
  name: 'plain-builtins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:(fs|net|os|path|vm)$/ }, ({ path: name, importer, namespace }) =>
      namespace === 'file' && !importer.includes('node_modules') ? { path: name, namespace: 'plain' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'plain' }, ({ path: name }) => ({
      contents: `export default require('${name}');`,
    }));
  },
};

/** These parts of Docker's client take longer to load than all the rest. Swage uses none of them. */
const leanDocker = {
  name: 'lean-docker',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\.\/(ssh|session|buildkit)$/ }, ({ path: name, importer }) =>
      /docker(ode|-modem).lib/.test(importer) ? { path: name, namespace: 'lean' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'lean' }, () => ({ contents: '' }));
  },
};

/** The terminal emulator is a bundle of its own, which the others load on first use. */
const lazyEmulator = {
  name: 'lazy-emulator',
  setup({ onResolve }) {
    onResolve({ filter: /\/emulator$/ }, ({ kind }) =>
      kind === 'dynamic-import' ? { path: './emulator.js', external: true } : undefined,
    );
  },
};

// Not minified: Kubernetes rewrites `$$` and `$(name)` in a command, and a minifier may name a function `$`.
const proxy = await build({
  ...common,
  entryPoints: ['daemon/runtimes/container/proxy-program.ts'],
  minify: false,
  sourcemap: false,
});

const results = await Promise.all([
  build({
    ...common,
    entryPoints: { graph: 'extension/graph/page.ts', timeline: 'extension/timeline/page.ts' },
    platform: 'browser',
    target: 'es2022',
  }),
  build({
    ...common,
    entryPoints: { swage: 'daemon/cli/bin.ts' },
    plugins: [plainBuiltins],
    banner: { js: '#!/usr/bin/env node' },
  }),
  build({
    ...common,
    plugins: [plainBuiltins, lazyChildProcess, leanDocker, lazyEmulator],
    define: { ...common.define, __PROXY_PROGRAM__: JSON.stringify(proxy.outputFiles[0].text) },
    entryPoints: {
      cli: 'daemon/cli/main.ts',
      daemon: 'daemon/server/bin.ts',
      emulator: 'daemon/client/terminal/emulator.ts',
      engine: 'daemon/server/main.ts',
      language: 'daemon/server/language-main.ts',
      extension: 'extension/main.ts',
      'file-worker': 'daemon/system/file-worker.ts',
      'manifest-worker': 'daemon/workspace/scan/manifest-worker.ts',
      mcp: 'daemon/mcp/main.ts',
      s3: 'daemon/cache/s3/thread.ts',
      spawner: 'daemon/runtimes/host/spawner.ts',
      kubernetes: 'daemon/runtimes/kubernetes/main.ts',
      docker: 'daemon/runtimes/docker/main.ts',
    },
  }),
]);

fs.mkdirSync(outdir, { recursive: true });
for (const file of results.flatMap(({ outputFiles }) => outputFiles)) {
  // By rename, so that a running daemon never loads half a bundle.
  fs.writeFileSync(`${file.path}.new`, file.contents, { mode: file.path.endsWith('swage.js') ? 0o755 : 0o644 });
  fs.renameSync(`${file.path}.new`, file.path);
}
// One package serves every platform, so it has the add-on of each.
for (const platform of ['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64']) {
  const file = path.join(outdir, `pty-${platform}.node`);
  fs.copyFileSync(`node_modules/node-pty/prebuilds/${platform}/pty.node`, `${file}.new`);
  fs.renameSync(`${file}.new`, file);
}
fs.writeFileSync(path.join(outdir, 'third-party-licences.txt'), licences(results));
writeExtensionPage();
await writeJsonSchema();

/** The bundles hold other people's code, whose licences must travel with it. */
function licences(builds) {
  const inputs = ['node_modules/node-pty', ...builds.flatMap(({ metafile }) => Object.keys(metafile.inputs))];
  const folders = new Set(inputs.flatMap((input) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const { name, license } = JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8'));
    const file = fs.readdirSync(folder).find((candidate) => /^licen[cs]e/i.test(candidate));
    return `${name}\n\n${file ? fs.readFileSync(path.join(folder, file), 'utf8') : license}`;
  });
  return notices.join(`\n${'-'.repeat(80)}\n`);
}

/** Editors and marketplaces show only pictures that come over HTTPS, so without an address the page leaves them out. */
function writeExtensionPage(address = process.env.SWAGE_PUBLIC_URL) {
  const place = (_, text, file) => (address ? `![${text}](${address.replace(/\/$/, '')}/${file})\n\n` : '');
  const page = fs.readFileSync('extension/README.md', 'utf8').replace(/!\[(.*)\]\(\.\.\/(.*)\)\n\n/g, place);
  fs.writeFileSync(path.join(outdir, 'page.md'), page);
}

async function writeJsonSchema() {
  const { outputFiles } = await build({ ...common, entryPoints: ['schema/json-schema.ts'] });
  const module = { exports: {} };
  new Function('module', 'require', outputFiles[0].text)(module, createRequire(import.meta.url));
  fs.writeFileSync('schema/build-file.schema.json', `${JSON.stringify(module.exports.jsonSchema(), null, 2)}\n`);
}
