import type { Caller } from '../../../schema/protocol';
import type { SandboxInfo } from '../../../schema/sandboxes';
import { deferred, orTimeout, sleep } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import type { Sandbox } from './sandbox';
import type { Sandboxes } from './sandboxes';

/** No event tells of another process's sandboxes, or of an engine that has stopped answering. */
const RELOOK_MS = 10_000;
const BURST_MS = 100;

/** Tells the list at once, and whenever it differs. Returns the function that ends it. */
export function watchSandboxes(sandboxes: Sandboxes, caller: Caller, tell: (list: SandboxInfo[]) => void): () => void {
  const followed = new Map<Sandbox, AbortController>();
  let changed = deferred();
  let isStopped = false;
  const wake = () => changed.resolve();
  const stopListening = sandboxes.onChange(wake);

  function follow(wanted: Set<Sandbox>): void {
    for (const [sandbox, controller] of followed)
      if (!wanted.has(sandbox) && followed.delete(sandbox)) controller.abort();
    for (const sandbox of [...wanted].filter((each) => !followed.has(each))) {
      const controller = new AbortController();
      followed.set(sandbox, controller);
      sandbox.site.watch(wake, controller.signal);
    }
  }

  void (async () => {
    for (let last = ''; !isStopped; await sleep(BURST_MS)) {
      changed = deferred();
      const sighted = new Set<Sandbox>();
      const list = await sandboxes.list(caller, (each) => sighted.add(each)).catch(logFailure('listing sandboxes'));
      if (isStopped) return;
      follow(sighted);
      if (list && JSON.stringify(list) !== last) {
        last = JSON.stringify(list);
        tell(list);
      }
      await orTimeout(RELOOK_MS, changed.promise);
    }
  })();
  return () => {
    isStopped = true;
    stopListening();
    follow(new Set());
    wake();
  };
}
