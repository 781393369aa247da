import { messageOf } from '../../../schema/errors';
import { outputHolding } from '../../analysis/keys/outputs';
import type { SyncRule, Work } from '../../analysis/resolved';
import { abortable, backoffMs, deferred, ignore, orTimeout, sleep, withSignals } from '../../system/async';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { isEditorScratch } from '../../workspace/scan/transients';
import type { Copies } from '../runtime/copies';
import { Feed } from './feed';
import type { HostFiles } from './host-files';

/** A cut connection is usually back by then, and is not worth a word. */
const SILENT_FAILURES = 3;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 3000;

interface Uses {
  host: HostFiles;
  /** As the build file has it now. */
  work(): Work;
  /** A release's feeds outlast its updates, since they know what has been deleted. */
  ruleFeeds: Map<string, { feed: Feed; copies: Copies }>;
  signal: AbortSignal;
  /** Without a text, the trouble is over. */
  onTrouble(text: string | undefined): void;
}

export function syncRulesOf(work: Work): SyncRule[] {
  return work.kind === 'service' && work.form.type === 'release' ? work.form.sync : [];
}

/** Keeps the copies of one running task or service current, and tries again for as long as that fails. */
export class Follower {
  trouble: string | undefined;
  /** What follows every edit. */
  readonly #live: Feed[];
  /** Also the files of a service that is not continuous, which change only when it restarts. */
  readonly #all: Feed[];
  #queue: Promise<unknown> = Promise.resolve();
  #isDirty = false;
  #isLooping = false;
  #prompted = deferred();

  constructor(
    readonly uses: Uses,
    readonly copies: Copies,
  ) {
    const work = uses.work();
    const rules = syncRulesOf(work);
    const live = rules.length ? rules.map((rule) => this.#feedOfRule(rule)) : [this.#feedOfMounts()];
    this.#all = rules.length ? live : [...live, this.#feedOfFiles()];
    this.#live = work.continuous ? this.#all : live;
    copies.onChange?.(() => this.prompt(), uses.signal);
  }

  /** Something may have changed. Prompts during a pass lead to one more. */
  prompt(): void {
    this.#isDirty = true;
    this.#prompted.resolve();
    if (!this.#isLooping) this.#loop().catch(ignore);
  }

  /** Resolves when the copies have all that the host has now, and rejects where a failure would be said. */
  async catchUp({ isRestart }: { isRestart: boolean }, signal: AbortSignal): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      await withSignals([signal, this.uses.signal], async (either) => this.copies.untilReachable?.(either));
      const isLast = attempt === SILENT_FAILURES;
      const pass = abortable(this.#pass(isRestart ? this.#all : this.#live), signal);
      // A file that never stops changing, such as a log, is not waited for.
      if ((await (isLast ? pass : pass.catch(ignore))) || isLast) return;
      await sleep(backoffMs(attempt, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), signal);
    }
  }

  async #loop(): Promise<void> {
    const { signal } = this.uses;
    this.#isLooping = true;
    try {
      for (let attempt = 0; this.#isDirty; ) {
        this.#isDirty = false;
        const result = await this.#pass(this.#live).catch(messageOf);
        signal.throwIfAborted();
        if (typeof result !== 'string') this.#say(undefined);
        else if (attempt >= SILENT_FAILURES) this.#say(this.trouble ?? result);
        if (result === true) attempt = 0;
        else await this.#pause(backoffMs(attempt++, FIRST_PAUSE_MS, LONGEST_PAUSE_MS));
      }
    } finally {
      this.#isLooping = false;
    }
  }

  /** The next prompt ends it, since a save or a new pod may be the remedy. */
  async #pause(ms: number): Promise<void> {
    this.#prompted = deferred();
    if (!this.#isDirty) await abortable(orTimeout(ms, this.#prompted.promise), this.uses.signal);
    this.#isDirty = true;
  }

  /** Returns whether nothing had to be left for later. */
  #pass(feeds: Feed[]): Promise<boolean> {
    const pass = this.#queue.then(() =>
      withSignals([this.uses.signal], async (signal) => {
        const sending = feeds.map((feed) => feed.send(signal));
        await Promise.allSettled(sending);
        const changedAgain = (await Promise.all(sending)).flat();
        for (const hostPath of changedAgain) this.uses.host.distrust(hostPath);
        return !changedAgain.length;
      }),
    );
    this.#queue = pass.catch(ignore);
    return pass;
  }

  #say(trouble: string | undefined): void {
    if (trouble === this.trouble) return;
    this.trouble = trouble;
    this.uses.onTrouble(trouble);
  }

  #feedOfFiles(): Feed {
    const { host, work } = this.uses;
    const isOwnOutput = (each: Work, { path }: FileEntry) => each.kind === 'task' && !!outputHolding(each, path);
    return new Feed({
      parts: () => host.visibleTo(work()),
      copies: () => this.copies.current(),
      covers: (target, item) => !this.#isMounted(target) && !isEditorScratch(target) && !isOwnOutput(work(), item),
      isBeingWritten: (hostPath) => host.isBeingWritten(hostPath, work()),
    });
  }

  #feedOfMounts(): Feed {
    const { host, work } = this.uses;
    const innermostFirst = this.copies.mounts.toSorted((a, b) => b.containerPath.length - a.containerPath.length);
    return new Feed({
      parts: () => Promise.all(innermostFirst.map((mount) => host.mounted(mount))),
      copies: () => (innermostFirst.length ? this.copies.current() : []),
      covers: (target) => this.#isMounted(target) && !isEditorScratch(target),
      isBeingWritten: (hostPath) => host.isBeingWritten(hostPath, work()),
    });
  }

  #feedOfRule(rule: SyncRule): Feed {
    const { host, work, ruleFeeds } = this.uses;
    const id = JSON.stringify([work().name, rule.text]);
    const known = ruleFeeds.get(id) ?? {
      copies: this.copies,
      feed: new Feed({
        parts: async () => [await host.namedBy(rule, work())],
        copies: () => ruleFeeds.get(id)?.copies.current(rule) ?? [],
        covers: (target) => !isEditorScratch(target),
        isBeingWritten: (hostPath) => host.isBeingWritten(hostPath, work()),
        builtIn: () => host.builtInto(work(), rule),
      }),
    };
    ruleFeeds.set(id, { ...known, copies: this.copies });
    return known.feed;
  }

  #isMounted(target: string): boolean {
    return this.copies.mounts.some(({ containerPath }) => `${target}/`.startsWith(`${containerPath}/`));
  }
}
