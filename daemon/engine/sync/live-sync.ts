import { messageOf } from '../../../schema/errors';
import { literalPattern, type SourceSet, textsOf } from '../../analysis/patterns/sources';
import type { Service, Task, Work } from '../../analysis/resolved';
import { onAbort } from '../../system/async';
import type { Scanner } from '../../workspace/scan/scanner';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Watcher, watchFiles } from '../../workspace/watch/watcher';
import type { Plan } from '../plan/plan';
import type { Copies } from '../runtime/copies';
import type { ReadyService } from '../runtime/services';
import { TaskEnd } from '../runtime/task-end';
import { Follower, syncRulesOf } from './follower';
import { type Ending, HostFiles } from './host-files';

/** Long enough for an editor to finish a save. A round waits longer, since starting one twice costs more. */
const QUIET_MS = 15;

interface Uses {
  home: string;
  scanner: Scanner;
  watchFiles: typeof watchFiles;
  plan(): Plan;
  /** Tells the watch's user. */
  say(message: string): void;
}

interface Followed {
  work: Work;
  follower: Follower;
  onTrouble(text: string | undefined): void;
  stop(): void;
}

/** Brings one watch's edits to the containers that hold copies of its files. */
export class LiveSync {
  readonly #host: HostFiles;
  readonly #followed = new Map<Copies, Followed>();
  readonly #ruleFeeds: Follower['uses']['ruleFeeds'] = new Map();
  #watcher: { watcher: Watcher; interest: string } | undefined;
  #isClosed = false;

  constructor(readonly uses: Uses) {
    this.#host = new HostFiles(uses.scanner, uses.plan);
  }

  /** Why tasks' copies are behind, by name. */
  get troublesOfTasks(): Record<string, string> {
    const behind = [...this.#followed.values()].filter(
      ({ work, follower }) => work.kind === 'task' && follower.trouble,
    );
    return Object.fromEntries(behind.map(({ work, follower }) => [work.name, follower.trouble ?? '']));
  }

  /** The names of the releases whose `sync` is at work. */
  get releases(): Set<string> {
    return new Set([...this.#followed.values()].flatMap(({ work }) => (syncRulesOf(work).length ? work.name : [])));
  }

  /** A round has taken the task up. What it writes is sent when it has ended. */
  noteTask(task: Task, ending: Ending): void {
    void this.#host.follow(task, ending).then(() => this.#promptAll());
  }

  /** A round has looked at the sources that it runs or builds something from. */
  noteSources(work: Work, sources: Snapshot): void {
    this.#host.noteSources(work, sources);
  }

  /** Until it ends. Asking again only changes who is told of trouble. */
  follow(work: Work, copies: Copies, onTrouble: Followed['onTrouble']): void {
    if (this.#isClosed || copies.ended.aborted) return;
    const followed = this.#followed.get(copies) ?? this.#begin(work, copies);
    followed.onTrouble = onTrouble;
    if (followed.follower.trouble) onTrouble(followed.follower.trouble);
  }

  followService(service: Service, { copies }: ReadyService, onTrouble: Followed['onTrouble']): void {
    if (typeof copies === 'object') this.follow(service, copies, onTrouble);
    if (copies !== 'fixed' || !service.continuous) return;
    const text = 'a run without --watch has started it, and still uses it';
    onTrouble(text);
    this.uses.say(`service ${service.name} is out of sync: ${text}`);
  }

  /** Before a task uses the service. What it found with older files would be cached as the result for the new ones. */
  async catchUp({ name }: Service, { copies }: ReadyService, signal: AbortSignal): Promise<void> {
    const followed = typeof copies === 'object' ? this.#followed.get(copies) : undefined;
    await followed?.follower.catchUp({ isRestart: false }, signal).catch((error) => {
      signal.throwIfAborted();
      throw new TaskEnd('failed', `service ${name} is out of sync: ${messageOf(error)}`);
    });
  }

  /** Gives a service its new files, and starts its program again. Returns whether its runtime can do that. */
  async restart(copies: Copies, signal: AbortSignal): Promise<boolean> {
    const followed = this.#followed.get(copies);
    if (!followed || !copies.restart) return false;
    await followed.follower.catchUp({ isRestart: true }, signal);
    await copies.restart(signal);
    return true;
  }

  /** After the plan, or what is followed, has changed. */
  arrange(): void {
    const plan = this.uses.plan();
    const sources = [...this.#followed].flatMap(([{ mounts }, followed]): SourceSet[] => {
      const work = this.#asPlanned(followed.work);
      const { at } = work.definition.key;
      const rules = syncRulesOf(work);
      return [
        ...rules.map(({ files }) => files),
        ...(work.continuous && !rules.length ? plan.visibleTo(work).map((owner) => owner.sources) : []),
        ...mounts.map(({ hostPath }) => ({ includes: [literalPattern(hostPath, hostPath, at)], excludes: [] })),
      ];
    });
    const interest = JSON.stringify(sources.map((set) => [set.includes.map(({ base }) => base), textsOf(set)]));
    if (interest === this.#watcher?.interest) return;
    void this.#watcher?.watcher.close();
    this.#watcher = undefined;
    if (!sources.length) return;
    const handlers = { onChange: () => this.#promptAll(), onTrouble: this.uses.say };
    const wanted = { files: [plan.request.caller.file], sources, skip: [this.uses.home] };
    const watcher = this.uses.watchFiles(wanted, handlers, QUIET_MS);
    this.#watcher = { watcher, interest };
    // Edits made before the watcher was ready raised no event.
    void watcher.ready.then(handlers.onChange);
  }

  close(): void {
    this.#isClosed = true;
    for (const { stop } of [...this.#followed.values()]) stop();
  }

  #begin(work: Work, copies: Copies): Followed {
    const controller = new AbortController();
    const name = work.kind === 'service' ? `service ${work.name}` : work.name;
    const follower = new Follower(
      {
        host: this.#host,
        work: () => this.#asPlanned(work),
        ruleFeeds: this.#ruleFeeds,
        signal: controller.signal,
        onTrouble: (text) => {
          followed.onTrouble(text);
          this.uses.say(text ? `${name} is out of sync: ${text}. Trying again.` : `${name} is in sync again`);
        },
      },
      copies,
    );
    const stop = () => {
      controller.abort(new Error(`${name} has stopped`));
      if (this.#followed.delete(copies)) this.arrange();
    };
    const followed: Followed = { work, follower, stop, onTrouble() {} };
    this.#followed.set(copies, followed);
    onAbort(controller.signal, onAbort(copies.ended, stop));
    this.arrange();
    follower.prompt();
    return followed;
  }

  /** One that has left the build file is about to stop. */
  #asPlanned(work: Work): Work {
    return this.uses.plan().order.find(({ kind, name }) => kind === work.kind && name === work.name) ?? work;
  }

  #promptAll(): void {
    for (const { follower } of this.#followed.values()) follower.prompt();
  }
}
