import { ignore } from '../../system/async';
import { quoteForShell } from '../../system/quote';
import type { Attachment, AttachRequest } from '../runtime/places';
import type { SandboxSite } from '../runtime/sandboxes';

/** `read` takes no byte beyond its line, so the rest of the input is the command's. */
const AWAIT_SCRIPT = `nl='\n'; IFS= read -r line && eval "$line"`;
/** Gateways cut a connection that stays silent for much longer. */
const KEPT_MS = 45_000;

export type Readers = Pick<AttachRequest, 'output' | 'errors'>;

interface Waiting {
  attachment: Promise<Attachment>;
  readers: Readers;
  hasEnded: boolean;
  timer?: NodeJS.Timeout;
}

/** Starting a process in a container takes longer than most commands do, so a shell is started ahead for the next. */
export class SpareShell {
  #spare: Waiting | undefined;

  constructor(readonly site: SandboxSite) {}

  async run(script: string, readers: Readers): Promise<Attachment> {
    const spare = this.#take();
    const isFit = spare && (await spare.attachment.catch(ignore)) && !spare.hasEnded;
    const shell = isFit ? spare : this.#start();
    shell.readers = readers;
    const attachment = await shell.attachment;
    await attachment.write(Buffer.from(`eval ${quoteForShell(script).replaceAll('\n', `'"$nl"'`)}\n`));
    return attachment;
  }

  prepare(): void {
    if (this.#spare) return;
    this.#spare = this.#start();
    this.#spare.timer = setTimeout(() => void this.close(), KEPT_MS).unref();
  }

  async close(): Promise<void> {
    await this.#take()
      ?.attachment.then((attachment) => attachment.close())
      .catch(ignore);
  }

  #take(): Waiting | undefined {
    const spare = this.#spare;
    this.#spare = undefined;
    clearTimeout(spare?.timer);
    return spare;
  }

  #start(): Waiting {
    const attachment = this.site.attach({
      command: ['/bin/sh', '-c', AWAIT_SCRIPT],
      output: (data) => shell.readers.output(data),
      errors: (data) => (shell.readers.errors ?? shell.readers.output)(data),
    });
    const shell: Waiting = { attachment, readers: { output: ignore }, hasEnded: false };
    void attachment
      .then(({ exitCode }) => exitCode)
      .catch(ignore)
      .then(() => {
        shell.hasEnded = true;
      });
    return shell;
  }
}
