// The small grammars inside Compose's values, as a build file writes them.
import { InvalidField, parsePorts } from '../../keys/fields';

/** A command is split as a shell would, but no shell runs it. */
export function wordsOf(command: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  for (const [piece, single, double, escaped] of command.matchAll(
    /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|\s+|[^\s'"\\]+|./gs,
  )) {
    if (/^['"\\]$/.test(piece)) throw new InvalidField('has a quote that is not closed');
    if (/^\s/.test(piece)) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else word = (word ?? '') + (single ?? double?.replace(/\\(.)/gs, '$1') ?? escaped ?? piece);
  }
  return word === undefined ? words : [...words, word];
}

/** `[[address:]host:]container[/protocol]` */
export function portOf(text: string): string {
  const [, host = '', container, protocol = 'tcp'] =
    /^(?:(?:(?:\[[^\]]*\]|[\da-f.:]*):)??([\d-]*):)?([\d-]+)(?:\/(tcp|udp))?$/i.exec(text) ?? [];
  if (!container) throw new InvalidField('is not a port. Write 80, 8080:80, 8000-8010:8000-8010 or 53:53/udp');
  // Of a range for one port, Compose takes any that is free.
  const first = container.includes('-') ? host : host.replace(/-\d+$/, '');
  const port = `${first === '' || first === '0' ? 'any' : first}:${container}${/udp/i.test(protocol) ? '/udp' : ''}`;
  parsePorts(port);
  return port;
}

export interface VolumeUse {
  type: string;
  source: string;
  target: string;
  isReadOnly: boolean;
}

/** `[source:]target[:modes]` */
export function volumeUseOf(text: string): VolumeUse {
  const drive = /^[A-Za-z]:(?=\\|\/[^:]*:\/)/.exec(text)?.[0] ?? '';
  const [first = '', second, modes = '', ...rest] = text.slice(drive.length).split(':');
  if (!first || second === '' || rest.length)
    throw new InvalidField('is not a volume. Write name:/path, ./folder:/path or /path, with an optional :ro');
  if (second === undefined) return { type: 'volume', source: '', target: first, isReadOnly: false };
  const type = drive || /^[./~\\]/.test(first) ? 'bind' : 'volume';
  return { type, source: drive + first, target: second, isReadOnly: modes.split(',').includes('ro') };
}

const MS_PER_UNIT: Record<string, number> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

export function millisecondsOf(text: string): number {
  if (!/^(0|(\d+(\.\d+)?(ns|us|ms|s|m|h))+)$/.test(text)) throw new InvalidField('is not a duration such as 1m30s');
  const parts = [...text.matchAll(/([\d.]+)([a-z]+)/g)];
  return Math.ceil(parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (MS_PER_UNIT[unit] ?? 0), 0));
}

/** Compose counts in powers of 1024. */
export function bytesOf(text: string): string {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([kmgt]?)i?b?$/i.exec(text) ?? [];
  if (!amount) throw new InvalidField('is not a size such as 512m or 2gb');
  return String(Math.round(Number(amount) * 1024 ** (unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0)));
}

export function coresOf(text: string): string {
  if (!/^(\d+(\.\d+)?|\.\d+)$/.test(text)) throw new InvalidField('is not a number of cores such as 0.5');
  return text;
}

export function countOf(text: string): number {
  if (!/^\d{1,6}$/.test(text)) throw new InvalidField('is not a whole number');
  return Number(text);
}
