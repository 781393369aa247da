import type { Connection } from '../client/connection';
import { printable } from '../client/text/style';
import type { Context } from './context';

const ERASE_LINE = '\r\x1b[2K';

/** Makes a call, and shows what it is doing: on a terminal in one line that is redrawn, elsewhere a line for each step. */
export function callShowingProgress(context: Context): Connection['call'] {
  return async (method, params) => {
    const connection = await context.connect();
    const canRedraw = process.stderr.isTTY && context.env.TERM !== 'dumb' && !context.isCi;
    let last = '';
    const show = (text: string) => {
      const line = printable(canRedraw ? text : text.replace(/ \(\d+%.*/, '')).replaceAll('\n', ' ');
      if (line === last) return;
      last = line;
      if (canRedraw)
        process.stderr.write(ERASE_LINE + context.style('dim', line.slice(0, (process.stderr.columns || 80) - 1)));
      else if (line) context.say(context.style('dim', line));
    };
    const stop = connection.on('request.progress', ({ text }) => show(text));
    try {
      return await connection.call(method, params);
    } finally {
      stop();
      show('');
    }
  };
}
