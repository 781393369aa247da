import { messageOf } from '../../../schema/errors';
import type { Workload } from '../../../schema/reports';
import { publishedPorts } from '../../analysis/keys/ports';
import type { HostForm, Task } from '../../analysis/resolved';
import type { Attachment, AttachRequest, Place } from '../../engine/runtime/places';
import type { LoggedProgress } from '../../engine/runtime/progress';
import type {
  HealthWatcher,
  ReadyService,
  ServiceDriver,
  ServiceLifetime,
  ServiceSpec,
} from '../../engine/runtime/services';
import type { Spec } from '../../engine/runtime/spec';
import { TaskEnd } from '../../engine/runtime/task-end';
import { abortable, backoffMs, deferred, ignore, orTimeout, sleep, withSignals } from '../../system/async';
import { isListening, probe } from './loopback';
import { Relay } from './relay';

const COMMAND_MS = 5000;
const LONGEST_PAUSE_MS = 250;
const SETTLE_MS = 500;

/** What a place on the host has to know of a task or a service. */
export type HostSpec = Spec & { task: Pick<Task, 'directory' | 'shell'> };

export type HostPlace = Place & Required<Pick<Place, 'attach' | 'kill'>>;

interface Uses {
  isDaemon: boolean;
  open(spec: HostSpec): Promise<HostPlace>;
  /** Those at which containers have been told to find it. */
  relayAddresses: Set<string>;
  onChange(service: HostService): void;
}

/** A service as one command on this machine. It ends with this process, so there is never one to adopt. */
export class HostService implements ServiceDriver {
  readonly found = { isUp: false, isEqual: false, owesInit: false };
  /** Set while it has processes. */
  workload: Workload | undefined;
  readonly #crash = deferred<string>();
  readonly #relay: Relay;
  #place: Place | undefined;

  constructor(
    readonly uses: Uses,
    readonly spec: ServiceSpec,
    readonly form: HostForm,
    readonly progress: LoggedProgress,
  ) {
    this.#relay = new Relay(this.#ports, uses.relayAddresses);
  }

  /** The one that its healthcheck asks. */
  get checkedPort(): number | undefined {
    const check = this.form.healthcheck;
    return check && 'port' in check ? check.port : undefined;
  }

  get #ports(): number[] {
    return [...new Set(this.spec.service.ports.map(({ container }) => container))];
  }

  async create(lifetime: ServiceLifetime): Promise<void> {
    const { service, connect = (exec) => exec({}) } = this.spec;
    if (lifetime === 'up' && !this.uses.isDaemon)
      throw new TaskEnd(
        'scheduling-failed',
        'without a daemon, it would end with this command. Add --daemon or --watch, or let a task need it',
      );
    // Its healthcheck would pass against the stranger, while a server such as Vite moves to another port.
    for (const port of new Set([...this.#ports, this.checkedPort]))
      if (port && (await isListening(port)))
        throw new TaskEnd('scheduling-failed', `port ${port} is already in use on this machine`);

    const place = await this.#open();
    this.#place = place;
    const about = { id: service.name, name: service.name, ports: publishedPorts(service), containers: [] };
    this.#show({ ...about, kind: 'service', lifetime, phase: 'starting', ready: false, address: '127.0.0.1' });
    const { output, signal } = this.progress;
    const onNoTerminal = (why: string) => output(Buffer.from(`swage: it has pipes in place of a terminal: ${why}\r\n`));
    void connect((io) => place.exec(this.form.command, { ...io, output, signal, onNoTerminal }))
      .then(({ code }) => `exited with code ${code}${code === 127 ? ': a program was not found' : ''}`)
      .catch((error) => `was lost: ${messageOf(error)}`)
      .then((cause) => this.#place && this.#crash.resolve(cause));
  }

  async untilReady({ signal, onRunning, onUnhealthy }: HealthWatcher): Promise<ReadyService> {
    const crashed = this.#crash.promise;
    const failing = crashed.then((cause) => Promise.reject(new TaskEnd('failed', `it ${cause}`)));
    failing.catch(ignore);
    onRunning();
    for (let attempt = 0; ; attempt++) {
      const said = await this.#check(signal);
      if (said === undefined) break;
      signal.throwIfAborted();
      onUnhealthy(said);
      await Promise.race([failing, sleep(backoffMs(attempt, 25, LONGEST_PAUSE_MS), signal)]);
    }
    // Nothing else would tell `up` of a program that ends at once.
    if (!this.form.healthcheck && !this.spec.hasDependents) await abortable(orTimeout(SETTLE_MS, failing), signal);
    // Containers that knew its predecessor are not started again.
    await this.#relay.listen();
    this.#show(this.workload && { ...this.workload, phase: 'running', ready: true });
    return { endpoint: { kind: 'host', address: '127.0.0.1' }, forwarder: this.#relay, crashed };
  }

  /** In its folder and with its variables, but apart from its processes, so that a restart does not end it. */
  async attach(request: AttachRequest): Promise<Attachment> {
    const place = await this.#open();
    const release = () => place.release({ reusable: false });
    const attachment = await place.attach(request).catch(async (error) => {
      await release();
      throw error;
    });
    return { ...attachment, exitCode: attachment.exitCode.finally(release) };
  }

  async markInitialised(): Promise<void> {}

  detach(): void {
    void this.remove();
  }

  async remove(): Promise<void> {
    const place = this.#place;
    this.#place = undefined;
    this.#relay.close();
    await place?.terminate(new AbortController().signal);
    await place?.release({ reusable: false });
    this.#show(undefined);
  }

  /** Undefined if it passes, and otherwise what it said. */
  async #check(signal: AbortSignal): Promise<string | undefined> {
    const check = this.form.healthcheck;
    if (!check || 'log' in check || 'isOfImage' in check) return undefined;
    if ('port' in check) return probe(check, signal);
    const place = await this.#open(this.spec.checkEnv);
    let said = '';
    const output = (data: Uint8Array) => {
      said = (said + Buffer.from(data)).slice(-4000);
    };
    const command = { ...this.form.command, script: check.command.join(' ') };
    const exit = await withSignals([signal, COMMAND_MS], (each) =>
      abortable(place.exec(command, { output, signal: each }), each),
    ).catch(ignore);
    if (!exit) await place.kill();
    await place.release({ reusable: false });
    return exit?.code === 0 ? undefined : said.trim();
  }

  #open(added?: Record<string, string>): Promise<HostPlace> {
    const { service, env } = this.spec;
    const task = { directory: service.directory, shell: this.form.shell };
    return this.uses.open({ ...this.spec, env: { ...env, ...added }, task });
  }

  #show(workload: Workload | undefined): void {
    this.workload = workload;
    this.uses.onChange(this);
  }
}
