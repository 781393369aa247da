// The small grammars inside values: ports, mounts, volumes and resources.
import path from 'node:path';
import type { Placement } from '../../schema/placement';
import { cpuCores, sizeBytes } from '../../schema/units';
import { containerPathOf } from './paths';

/** Says what is wrong with a value, without quoting it: the caller knows where it stands and how it may be shown. */
export class InvalidField extends Error {}

export interface Port {
  container: number;
  /** Undefined when the port is not published. */
  host?: number;
}

export function parsePort(text: string): Port {
  const [, host, container] = /^(?:(\d*):)?(\d+)$/.exec(text) ?? [];
  if (!container) throw new InvalidField(`is not a port. Write 5432, 8080:80 or :5432; one TCP port each`);
  const port = { container: Number(container), host: host === '' ? undefined : Number(host ?? container) };
  if ([port.container, port.host ?? 1].some((number) => number < 1 || number > 65535)) {
    throw new InvalidField(`is not a port. Ports go from 1 to 65535`);
  }
  return port;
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
  const hostPath = path.resolve(
    directory,
    host.replace(/^(\$PWD|~)(?=$|[/\\])/, () => home),
  );
  const inContainer = container.replace(/^\$PWD(?=$|\/)/, '.').replace(/^~(?=$|\/)/, () => containerPathOf(home));
  return { text, hostPath, containerPath: path.posix.resolve(containerPathOf(directory), inContainer), readOnly };
}

export interface Volume {
  name: string;
  containerPath: string;
  readOnly: boolean;
}

export function parseVolume(text: string, directory: string): Volume {
  const { parts, readOnly } = splitAtColons(text);
  const [name = '', container] = parts;
  if (!/^[A-Za-z0-9][\w.-]*$/.test(name) || !container || parts.length > 2) {
    throw new InvalidField(`is not a volume. Write name:containerPath; a host path belongs in "mounts"`);
  }
  return { name, containerPath: path.posix.resolve(containerPathOf(directory), container), readOnly };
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
