// A file's name is bytes, which need not be UTF-8. In a path, each such byte above 127 stands as the lone surrogate
// U+DC00 + byte, as in Python. No UTF-8 decodes to one, and JSON keeps them.
import { isUtf8 } from 'node:buffer';

const ESCAPE = /[\udc80-\udcff]/u;
const ESCAPES = /([\udc80-\udcff])/u;

/** Windows' names are UTF-16, where a lone surrogate is itself. */
export function hasRawBytes(text: string): boolean {
  return ESCAPE.test(text) && process.platform !== 'win32';
}

/** For a call to the file system, or a hash. */
export function raw(text: string): string | Buffer {
  if (!hasRawBytes(text)) return text;
  return Buffer.concat(
    text.split(ESCAPES).map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - 0xdc00) : Buffer.from(part))),
  );
}

/** Of a name or a path. Each name in it is decoded by itself, so that it reads the same in any folder. */
export function decodePath(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  const decodeName = (name: string) =>
    isUtf8(Buffer.from(name, 'latin1'))
      ? Buffer.from(name, 'latin1').toString()
      : name.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)));
  return bytes.toString('latin1').split('/').map(decodeName).join('/');
}
