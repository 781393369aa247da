// The small grammars inside values: ports, mounts, volumes and resources.
import path from 'node:path';
import type { Placement } from '../../../schema/placement';
import { cpuCores, sizeBytes } from '../../../schema/units';
import { containerPathOf } from '../paths';

/** Says what is wrong with a value, without quoting it: the caller knows where it stands and how it may be shown. */
export class InvalidField extends Error {}

export interface Port {
  container: number;
  /** Undefined when the port is not published, and 0 when the engine picks one. */
  host?: number;
  protocol?: 'udp';
}

const LONGEST_RANGE = 16_384;

export function parsePorts(text: string): Port[] {
  const [, host, container, protocol] = /^(?:(any|\d+-\d+|\d*):)?(\d+(?:-\d+)?)(?:\/(tcp|udp))?$/.exec(text) ?? [];
  if (!container) throw new InvalidField(`is not a port. Write 5432, 8080:80, :5432, 8000-8010 or 53/udp`);
  const inner = rangeOf(container);
  const outer = host === '' || host === 'any' ? undefined : rangeOf(host ?? container);
  if (outer && outer.length !== inner.length)
    throw new InvalidField('is not a port range: its two sides differ in length');
  return inner.map((port, index) => ({
    container: port,
    host: host === 'any' ? 0 : outer?.[index],
    ...(protocol === 'udp' && { protocol }),
  }));
}

export function portNumberOf(text: string): number {
  if (Number(text) < 1 || Number(text) > 65535) throw new InvalidField(`is not a port. Ports go from 1 to 65535`);
  return Number(text);
}

function rangeOf(text: string): number[] {
  const [first = 0, last = first] = text.split('-').map(portNumberOf);
  if (last < first || last - first >= LONGEST_RANGE)
    throw new InvalidField(`is not a port range. One goes upwards, over ${LONGEST_RANGE} ports at most`);
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

export interface Mount {
  text: string;
  /** For messages, if `text` holds a value from outside the build files. */
  shown?: string;
  hostPath: string;
  containerPath: string;
  readOnly: boolean;
}

export function parseMount(text: string, directory: string, home: string): Mount {
  const { parts, readOnly } = splitAtColons(text);
  const [host, container = host] = parts;
  if (!host || !container || parts.length > 2) {
    throw new InvalidField(`is not a mount. Write path or host:container, with an optional :ro`);
  }
  // In hammerkit `$PWD` means the home directory on the host side, and the task directory on the other.
  const onHost = host.replace(/^(\$PWD|~)(?=$|[/\\])/, () => home);
  // Such a socket lies in the engine's virtual machine, and on no drive of Windows.
  const hostPath = /^\/.*\.sock$/.test(onHost) ? path.posix.normalize(onHost) : path.resolve(directory, onHost);
  const inContainer = (parts.length > 1 ? container : containerPathOf(container))
    .replace(/^\$PWD(?=$|\/)/, '.')
    .replace(/^~(?=$|\/)/, () => containerPathOf(home));
  return { text, hostPath, containerPath: path.posix.resolve(containerPathOf(directory), inContainer), readOnly };
}

export interface Volume {
  /** Empty for one that ends with its container. */
  name: string;
  containerPath: string;
  readOnly: boolean;
  /** It is somebody else's, and is never deleted. */
  isKept?: boolean;
}

export function parseVolume(text: string, directory: string): Volume {
  if (/^\/[^:]*$/.test(text)) return { name: '', containerPath: path.posix.resolve(text), readOnly: false };
  const isKept = /:.+:keep$/.test(text) || undefined;
  const { parts, readOnly } = splitAtColons(isKept ? text.slice(0, -':keep'.length) : text);
  const [name = '', container] = parts;
  if (!/^[A-Za-z0-9][\w.-]*$/.test(name) || !container || parts.length > 2) {
    throw new InvalidField(`is not a volume. Write name:containerPath; a host path belongs in "mounts"`);
  }
  return { name, containerPath: path.posix.resolve(containerPathOf(directory), container), readOnly, isKept };
}

function splitAtColons(text: string): { parts: string[]; readOnly: boolean } {
  // The colon of a Windows drive is followed by a backslash.
  const parts = text.split(/:(?!\\)/);
  const readOnly = parts.length > 1 && parts.at(-1) === 'ro';
  return { parts: readOnly ? parts.slice(0, -1) : parts, readOnly };
}

export interface Amounts {
  cores?: number;
  memoryBytes?: number;
}
interface Resources {
  requests: Amounts;
  limits: Amounts;
}

export function parseResources(written: Placement['resources'] = {}): Resources {
  const amounts = ({ cpus, memory }: { cpus?: string; memory?: string } = {}): Amounts => ({
    cores: cpus === undefined ? undefined : cpuCores(cpus),
    memoryBytes: memory === undefined ? undefined : sizeBytes(memory),
  });
  if (!written.requests && !written.limits) return { requests: amounts(written), limits: amounts(written) };
  if (written.cpus || written.memory)
    throw new InvalidField('takes "cpus" and "memory", or "requests" and "limits", not both');

  const [requests, limits] = [amounts(written.requests), amounts(written.limits)];
  for (const key of ['cores', 'memoryBytes'] as const) {
    if ((requests[key] ?? 0) > (limits[key] ?? Number.POSITIVE_INFINITY)) {
      throw new InvalidField(`has a ${key === 'cores' ? 'cpus' : 'memory'} request above its limit`);
    }
  }
  return { requests, limits };
}
