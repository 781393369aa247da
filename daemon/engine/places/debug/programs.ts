// Two programs that run beside the user's. They are sent as text, so they use nothing but their arguments and globals.
import type NodeFs from 'node:fs';
import type NodeInspector from 'node:inspector';
import type NodeNet from 'node:net';

export interface NodeProcess {
  pid: number;
  /** Its inspector, which listens on the loopback of the place where it runs. */
  url: string;
  script: string;
}

/** A message about a socket that has neither `port` nor `data` closes it. Data is in base64. */
export type ToRelay = { socket: number; port?: number; data?: string } | { kill: true };
export type FromRelay = { socket: number; data?: string } | { processes: NodeProcess[] };

/** Runs first in every Node process. It leaves a note of its inspector in `folder`, and waits for a debugger. */
function preload(fs: typeof NodeFs, inspector: typeof NodeInspector, folder: string): void {
  const [, script] = process.argv;
  const isPackageManager = /[\\/](npm|npx|pnpm|pnpx|yarn|corepack)(-cli|-prefix|-[\d.]+)?(\.[cm]?js)?$/;
  // With --watch, this process only starts the one that runs the script.
  const runsNoScript = process.execArgv.some((flag) =>
    /^(-e|-p|-pe|--(eval|print|watch|watch-path)(=.*)?)$/s.test(flag),
  );
  if (!script || runsNoScript || isPackageManager.test(script) || process.env.SWAGE_NO_DEBUG) return;
  if (!inspector.url()) inspector.open(0, '127.0.0.1');
  const note = `${folder}/${process.pid}`;
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(`${note}.new`, JSON.stringify({ pid: process.pid, url: inspector.url(), script }));
  fs.renameSync(`${note}.new`, `${note}.json`);
  inspector.waitForDebugger();
}

/** Reports the processes that have left a note, and carries connections to their inspectors. */
export function relay(fs: typeof NodeFs, net: typeof NodeNet, folder: string, send: (message: FromRelay) => void) {
  const sockets = new Map<number, NodeNet.Socket>();
  let processes: NodeProcess[] | undefined;
  function look(): void {
    const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => name.endsWith('.json')) : [];
    const found = names.flatMap((name): NodeProcess[] => {
      try {
        const noted: NodeProcess = JSON.parse(fs.readFileSync(`${folder}/${name}`, 'utf8'));
        process.kill(noted.pid, 0);
        return [noted];
      } catch {
        fs.rmSync(`${folder}/${name}`, { force: true });
        return [];
      }
    });
    if (JSON.stringify(found) !== JSON.stringify(processes)) send({ processes: found });
    processes = found;
  }
  /** A process that is paused cannot handle a gentler signal, and would run on once its debugger has gone. */
  function kill(): void {
    const ports = [...sockets.values()].map(({ remotePort }) => String(remotePort));
    for (const { pid, url } of processes ?? []) {
      try {
        if (ports.includes(new URL(url).port)) process.kill(pid, 'SIGKILL');
      } catch {
        // It has just ended.
      }
    }
  }
  function receive(message: ToRelay): void {
    if ('kill' in message) kill();
    else pass(message);
  }
  function pass({ socket: id, port, data }: Exclude<ToRelay, { kill: true }>): void {
    if (data) sockets.get(id)?.write(data, 'base64');
    else if (!port) sockets.get(id)?.destroy();
    else {
      const socket = net.connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
      socket.on('data', (chunk) => send({ socket: id, data: chunk.toString('base64') }));
      socket.on('close', () => sockets.delete(id) && send({ socket: id }));
      sockets.set(id, socket);
    }
  }
  const timer = setInterval(look, 50);
  return {
    receive,
    close() {
      clearInterval(timer);
      for (const socket of sockets.values()) socket.destroy();
    },
  };
}

export function preloadScript(folder: string): string {
  return `if (require('worker_threads').isMainThread)
  (${preload})(require('fs'), require('inspector'), ${JSON.stringify(folder)});\n`;
}

/** The relay for a container. Its messages are lines of JSON on its standard input and output. */
export function relayCommand(folder: string): string[] {
  const script = `const send = (message) => process.stdout.write(JSON.stringify(message) + '\\n');
const { receive } = (${relay})(require('fs'), require('net'), ${JSON.stringify(folder)}, send);
require('readline').createInterface({ input: process.stdin })
  .on('line', (line) => receive(JSON.parse(line)))
  .on('close', () => process.exit());
process.on('SIGTERM', () => { receive({ kill: true }); process.exit(); });`;
  return ['/bin/sh', '-c', 'NODE_OPTIONS= exec node -e "$1"', 'sh', script];
}
