import { printable } from '../client/text/style';
import { ignore } from '../system/async';
import type { Context } from './context';
import { CTRL_C, join } from './terminal/join';
import { userTerminal } from './terminal/user-terminal';

const CTRL_CLOSING_BRACKET = 0x1d;
/** Enough to draw its screen again. */
const REPLAYED_BYTES = 64 * 1024;

/** Shows a running task or host service and types to it. Leaving does not stop it. */
export async function attach(context: Context, name: string): Promise<void> {
  const connection = await context.connect();
  const found = await context.call('terminal.find', { name });
  const { log, terminal, input } = found;
  const wantsCtrlC = input === 'keyboard' && terminal;
  const tell = (text: string) => process.stderr.isTTY && context.say(context.style('dim', printable(text)));
  tell(
    `Attached to ${name}${input ? '' : ', which takes no input'}. ${wantsCtrlC ? 'Ctrl-]' : 'Ctrl-C'} leaves it running.`,
  );
  const left = new AbortController();
  const leave = () => left.abort();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.once(signal, leave);
  const onKeys = (keys: Buffer) => {
    if (keys.includes(CTRL_CLOSING_BRACKET) || (!wantsCtrlC && keys.includes(CTRL_C))) leave();
    return left.signal.aborted;
  };
  const write = (data: Buffer) => userTerminal.write(data);
  await join(connection, { ...found, name }, { write, onKeys, offset: -REPLAYED_BYTES, signal: left.signal });
  if (terminal && left.signal.aborted) await connection.call('terminal.resize', { log, ...terminal }).catch(ignore);
  tell(left.signal.aborted ? `\n${name} is still running.` : `\n${name} has ended.`);
}
