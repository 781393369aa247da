import { messageOf } from '../../../schema/errors';
import type { Params } from '../../../schema/protocol';
import type { Status } from '../../../schema/status';
import type { Connection } from '../../client/connection';
import type * as Emulator from '../../client/terminal/emulator';
import { printable, type Style } from '../../client/text/style';
import { ignore } from '../../system/async';
import { terminalSize } from '../terminal/size';
import { userTerminal } from '../terminal/user-terminal';
import { type Entry, rowsOf, screenArea } from './frame';
import type { LongRunning, Thing } from './long-running';
import { Pane } from './pane';

const FRAME_MS = 25;
const LAST_WORDS_ROWS = 15;
const [CTRL_C, CTRL_Z] = ['\x03', '\x1a'];
// biome-ignore lint/suspicious/noControlCharactersInRegex: a key such as an arrow comes as an escape
const KEY = /\x1b\[[\d;]*.|\x1bO.|./gsu;

interface Uses {
  connection: Connection;
  caller: Params<'run.start'>['caller'];
  things: LongRunning;
  emulator: typeof Emulator;
  style: Style;
  interrupt(how: { isQuit: boolean }): void;
}

/** A list of long-running things beside the chosen one's screen. All other output is its last entry. */
export class Panes {
  readonly #panes = new Map<string, Pane>();
  readonly #rest: Pane;
  readonly #services = new Map<string, Status>();
  readonly #closed = new AbortController();
  readonly #undo: (() => void)[] = [];
  /** Undefined for the last entry. */
  #chosen: string | undefined;
  /** Until the user chooses, it shows the other tasks at work, and then the first server. */
  #hasChosen = false;
  #isTyping = false;
  #notice: string | undefined;
  #drawn: string[] = [];
  #timer: NodeJS.Timeout | undefined;
  #isWatchingServices = false;

  constructor(readonly uses: Uses) {
    this.#rest = this.#newPane();

    const onResize = () => this.#resize();
    process.stdout.on('resize', onResize);
    this.#undo.push(
      () => process.stdout.off('resize', onResize),
      userTerminal.takeKeys((keys) => this.#onKeys(keys.toString())),
      uses.connection.on('services.changed', ({ changed }) => {
        for (const status of changed) this.#services.set(status.name, status);
        this.#drawSoon();
      }),
    );
    // The second screen, with no cursor and no wrapping.
    void userTerminal.write('\x1b[?1049h\x1b[?25l\x1b[?7l');
    this.update();
  }

  has(name: string): boolean {
    return this.#panes.has(`task ${name}`) || this.#panes.has(`service ${name}`);
  }

  print(data: string | Buffer): Promise<void> {
    return this.#rest.write(data);
  }

  update(): void {
    const { connection, things, style, caller } = this.uses;
    for (const thing of things.all) {
      const pane = this.#panes.get(idOf(thing)) ?? this.#newPane();
      this.#panes.set(idOf(thing), pane);
      if (thing.kind === 'service' && !this.#isWatchingServices) {
        this.#isWatchingServices = true;
        connection.call('services.watch', { caller }).catch(ignore);
      }
      if (!thing.log || thing.log === pane.log) continue;
      pane.follow(connection, thing.log, this.#closed.signal, style('dim', '── started again ──'));
      this.#resizeTerminal(thing);

      if (thing.input === 'keyboard') [this.#chosen, this.#isTyping, this.#hasChosen] = [idOf(thing), true, true];
    }
    const first = things.all.find(({ input }) => input);
    if (first && !this.#hasChosen) this.#chosen = idOf(first);
    this.#drawSoon();
  }

  /** The second screen takes all with it, so what a failed thing printed last is left on the first. */
  close(): void {
    this.#closed.abort();
    clearTimeout(this.#timer);
    userTerminal.restoreModes();
    for (const undo of this.#undo) undo();
    for (const thing of this.uses.things.all) {
      const pane = this.#panes.get(idOf(thing));
      if (!pane || this.#entryOf(thing).tone !== 'bad') continue;
      pane.terminal.scrollToBottom();
      const rows = pane.rows.join('\n').trimEnd().split('\n').slice(-LAST_WORDS_ROWS);
      const prefix = this.uses.style('red', `${printable(thing.name)} | `);
      void userTerminal.write(rows.map((row) => `${prefix}${row}\n`).join(''));
    }
  }

  get #thing(): Thing | undefined {
    return this.uses.things.all.find((thing) => idOf(thing) === this.#chosen);
  }

  get #pane(): Pane {
    return this.#panes.get(this.#chosen ?? '') ?? this.#rest;
  }

  #newPane(): Pane {
    const pane = new Pane(
      this.uses.emulator,
      screenArea(terminalSize()),
      () => pane === this.#pane && this.#drawSoon(),
    );
    // The emulator's answers to a program that asks where the cursor is.
    pane.terminal.onData((answer) => this.#isTyping && pane === this.#pane && this.#type(answer));
    return pane;
  }

  /** A record says how a service's start went, and its status what has become of it. */
  #entryOf(thing: Thing): Entry {
    const status = thing.kind === 'service' ? this.#services.get(thing.name) : undefined;
    return (
      (thing.tone !== 'waiting' && status) || {
        ...thing,
        text: thing.error ? `${thing.text}: ${thing.error}` : thing.text,
      }
    );
  }

  #onKeys(keys: string): void {
    this.#notice = undefined;
    this.#hasChosen = true;
    const [typed = '', ...after] = keys.split(CTRL_Z);
    if (this.#isTyping) {
      this.#isTyping = !after.length;
      if (typed) this.#type(typed);
      if (after.length) this.#onKeys(after.join(''));
    } else {
      const [key = '', ...later] = keys.match(KEY) ?? [];
      this.#command(key);
      if (later.length && !this.#closed.signal.aborted) this.#onKeys(later.join(''));
    }
    this.#drawSoon();
  }

  #command(key: string): void {
    const { connection, caller } = this.uses;
    const thing = this.#thing;
    if (key === 'q' || key === CTRL_C) this.uses.interrupt({ isQuit: key === 'q' });
    else if (['k', '\x1b[A', '\x1bOA', '\x1b[Z'].includes(key)) this.#move(-1);
    else if (['j', '\x1b[B', '\x1bOB', '\t'].includes(key)) this.#move(1);
    else if (key === 'u' || key === '\x1b[5~') this.#pane.terminal.scrollPages(-1);
    else if (key === 'd' || key === '\x1b[6~') this.#pane.terminal.scrollPages(1);
    if (!thing) return;
    const { kind, name } = thing;
    if (key === 'r') this.#try(connection.call('work.restart', { caller, name, kind }));
    else if (key === 's' && kind === 'task') this.#try(connection.call('run.cancel', { task: name, alone: true }));
    else if (key === 's') this.#try(connection.call('services.stop', { caller, name }));
    else if (key === 'i' || key === '\r') {
      this.#isTyping = !!thing.input;
      if (thing.input) this.#pane.terminal.scrollToBottom();
      else this.#notice = `${name} takes no input. "swage shell ${name}" opens a terminal beside it.`;
    }
  }

  #move(step: number): void {
    const ids = [...this.uses.things.all.map(idOf), undefined];
    this.#chosen = ids[(ids.indexOf(this.#chosen) + step + ids.length) % ids.length];
  }

  #type(keys: string): void {
    const { log, terminal } = this.#pane;
    // The user's terminal is not in the mode that the program asked this emulator for.
    // biome-ignore lint/suspicious/noControlCharactersInRegex: the arrow keys
    const text = terminal.modes.applicationCursorKeysMode ? keys.replace(/\x1b\[(?=[A-DHF])/g, '\x1bO') : keys;
    if (log)
      this.#try(this.uses.connection.call('terminal.write', { log, data: Buffer.from(text).toString('base64') }));
  }

  #try(call: Promise<unknown>): void {
    call.catch((error) => {
      this.#notice = messageOf(error);
      this.#isTyping = false;
      this.#drawSoon();
    });
  }

  #resize(): void {
    const { columns, rows } = screenArea(terminalSize());
    for (const { terminal } of [this.#rest, ...this.#panes.values()]) terminal.resize(columns, rows);
    for (const thing of this.uses.things.all) this.#resizeTerminal(thing);
    this.#drawn = [];
    this.#drawSoon();
  }

  #resizeTerminal({ log, terminal }: Thing): void {
    const { columns, rows } = screenArea(terminalSize());
    if (log && terminal) this.uses.connection.call('terminal.resize', { log, columns, rows }).catch(ignore);
  }

  #drawSoon(): void {
    if (this.#closed.signal.aborted) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#draw();
    }, FRAME_MS);
  }

  #draw(): void {
    const { things, style } = this.uses;
    const [size, pane, { all }] = [terminalSize(), this.#pane, things];
    const entries = [...all.map((thing) => this.#entryOf(thing)), things.rest];
    const chosen = this.#chosen ? all.findIndex((thing) => idOf(thing) === this.#chosen) : all.length;
    const { name, text } = entries[chosen] ?? things.rest;
    const help = this.#isTyping
      ? `Typing to ${name}. Ctrl-Z goes back to the list.`
      : '↑↓ switch · Enter type · r restart · s stop · PgUp PgDn scroll · q quit';
    const title = `${name}${text && `: ${text}`}${pane.isScrolled ? ' (scrolled back)' : ''}`;
    const rows = rowsOf({ size, entries, chosen, title, keys: this.#notice ?? help, screen: pane.rows, style });
    const changed = rows.flatMap((row, y) => (row === this.#drawn[y] ? [] : `\x1b[${y + 1}H${row}`));
    this.#drawn = rows;
    const { left, top } = screenArea(size);
    const cursor = this.#isTyping ? `\x1b[${top + pane.cursor.y};${left + pane.cursor.x}H\x1b[?25h` : '';
    void userTerminal.write(`\x1b[?25l${changed.join('')}${cursor}`);
  }
}

function idOf({ kind, name }: Thing): string {
  return `${kind} ${name}`;
}
