import fs from 'node:fs';
import path from 'node:path';
import type { Caller } from '../../schema/protocol';
import type { Environment } from '../analysis/resolved';
import type { Runtimes } from '../engine/runtime/runtime';
import type { Target } from '../engine/runtime/target';
import { TARGET_VARIABLES } from '../engine/runtime/target';
import { orTimeout } from '../system/async';
import { logFailure } from '../system/cleanup';
import { listIfPresent, readJson, writeAtomically } from '../system/files';
import { shortHash } from '../system/hash';
import { isAlive, SELF } from '../system/owner';

/** The longest that a command waits for an engine that a dead process had used. */
const SWEEP_WAIT_MS = 10_000;

interface Note {
  environment: Environment;
  env: Caller['env'];
}

/**
 * A process notes each engine that it uses, and removes the notes when it ends in good order. A note whose owner is
 * dead tells the next command where to sweep, so that no other command need contact any engine.
 */
export class Sweeper {
  readonly #own = new Set<string>();
  #sweeping: Promise<unknown> | undefined;

  constructor(
    readonly folder: string,
    readonly runtimes: Runtimes,
  ) {}

  watching(runtimes: Runtimes): Runtimes {
    return {
      host: runtimes.host,
      close: () => runtimes.close(),
      containers: async (target) => {
        const runtime = await runtimes.containers(target);
        this.#note(runtime.id, target);
        return runtime;
      },
    };
  }

  async sweep(caller: Caller): Promise<void> {
    const dead = listIfPresent(this.folder).filter(
      (name) => !name.startsWith('.') && !isAlive(name.split('_')[0] ?? ''),
    );
    if (!dead.length) return;
    this.#sweeping ??= Promise.all(dead.map((name) => this.#sweepAfter(path.join(this.folder, name), caller))).finally(
      () => {
        this.#sweeping = undefined;
      },
    );
    await orTimeout(SWEEP_WAIT_MS, this.#sweeping);
  }

  forgetOwn(): void {
    for (const file of this.#own) fs.rmSync(file, { force: true });
  }

  /** One try: a runtime also sweeps when it is first used, which catches what an unreachable engine kept. */
  async #sweepAfter(file: string, caller: Caller): Promise<void> {
    const note = readJson<Note>(file);
    fs.rmSync(file, { force: true });
    if (!note) return;
    const others = Object.entries(caller.env).filter(([name]) => !TARGET_VARIABLES.test(name));
    const target = {
      environment: note.environment,
      caller: { ...caller, env: { ...Object.fromEntries(others), ...note.env } },
    };
    await this.runtimes
      .containers(target)
      .then((runtime) => runtime.sweep())
      .catch(logFailure('a sweep'));
  }

  #note(id: string, { environment, caller }: Target): void {
    const file = path.join(this.folder, `${SELF}_${shortHash(id)}`);
    if (this.#own.has(file)) return;
    const note: Note = {
      environment,
      env: Object.fromEntries(Object.entries(caller.env).filter(([name]) => TARGET_VARIABLES.test(name))),
    };
    writeAtomically(file, JSON.stringify(note));
    this.#own.add(file);
  }
}
