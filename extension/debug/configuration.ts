import type { DebugConfiguration } from 'vscode';
import type { DebugTarget } from '../../schema/debug';

/** What VS Code needs to attach to a target. `asKnown` gives a path of the daemon's as the editor knows it. */
export function configurationFor(target: DebugTarget, asKnown: (path: string) => string): DebugConfiguration {
  const { title: name, port, url, remoteRoot, launch } = target;
  const localRoot = asKnown(target.localRoot);
  const own = filled(launch ?? {}, { port, localRoot, remoteRoot }) as DebugConfiguration;
  const common = { name, request: 'attach', internalConsoleOptions: 'neverOpen' };
  if (!url) return { ...common, ...own };
  const node = {
    ...common,
    type: 'node',
    websocketAddress: url,
    cwd: asKnown(target.directory),
    // A mapping would hide what lies outside it, so there is none where the paths are equal.
    ...(localRoot !== remoteRoot && { localRoot, remoteRoot }),
    // No `pauseForSourceMap`: Node never pauses for a CommonJS file, and with it maps are not read ahead from the disk.
    resolveSourceMapLocations: ['**', '!**/node_modules/**'],
    skipFiles: ['<node_internals>/**'],
    // The daemon reports child processes as targets of their own.
    autoAttachChildProcesses: false,
    attachExistingChildren: false,
  };
  return { ...node, ...own };
}

/** A reference that is all of a text keeps its value's type. Other references are left to VS Code. */
function filled(value: unknown, values: Record<string, string | number>): unknown {
  if (Array.isArray(value)) return value.map((each) => filled(each, values));
  if (typeof value === 'object' && value)
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [filled(key, values), filled(each, values)]));
  if (typeof value !== 'string') return value;
  if (value === '${port}') return values.port;
  return value.replace(/\$\{(port|localRoot|remoteRoot)\}/g, (_, name) => String(values[name]));
}
