// The little of the Telnet protocol that lies between a pod's terminal and its bytes. Texts here are latin1.

const ESCAPE = '\xff';
const NOTHING = '\xff\xf1';

/** The server drops a line feed after a carriage return and a zero at the end, unless a command stands in the way. */
export function toTelnet(typed: Uint8Array): Buffer {
  const text = Buffer.from(typed).toString('latin1').replaceAll(ESCAPE, ESCAPE.repeat(2));
  return Buffer.from(text.replaceAll('\r', `\r${NOTHING}`).replaceAll('\0', `\0${NOTHING}`), 'latin1');
}

/** Leaves out the server's greeting, which comes before the first number, and halves each doubled escape. */
export async function* fromTelnet(parts: AsyncIterable<Buffer | number>): AsyncGenerator<Buffer> {
  let hasBegun = false;
  let isSecond = true;
  const isKept = (byte: number) => {
    if (byte !== 0xff) return true;
    isSecond = !isSecond;
    return isSecond;
  };
  for await (const part of parts) {
    if (typeof part === 'number') hasBegun = true;
    else if (hasBegun) yield part.includes(0xff) ? Buffer.from(part.filter(isKept)) : part;
  }
}
