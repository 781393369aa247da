// A Compose service's ports, names and networks.

import { error, warning } from '../../problem';
import type { Leaf } from '../../text/located';
import { literal } from '../imported';
import { portOf } from './grammars';
import { unsupported } from './keys';
import type { Fields, Reading } from './reading';

const LOCAL_ADDRESS = /^(127\.0\.0\.1|0\.0\.0\.0|\[?::1?\]?)$/;

export function networkOf(reading: Reading): Fields {
  const { keys, values, key } = reading;
  const aliases = (keys.networks ?? []).flatMap(({ value }) => value.aliases ?? []);
  const hosts = (keys.extra_hosts ?? []).map((entry) =>
    'key' in entry ? { value: `${entry.key.value}=${entry.value.value}`, at: entry.key.at } : entry,
  );
  const mode = values.fixed(keys.network_mode);
  return {
    ports: portsOf(reading),
    hostNames: [
      literal(key.value, key.at),
      ...[keys.container_name, keys.hostname, ...aliases].flatMap((each) => values.text(each) ?? []),
    ],
    hostname: values.text(keys.hostname),
    extraHosts: hosts.flatMap((each) => values.each(each, (text) => text.replace(/[=:]\[?(.*?)\]?$/, ':$1'))),
    network: keys.network_mode && mode === 'none' ? { value: 'none', at: keys.network_mode.at } : undefined,
  };
}

function portsOf({ keys, values, problems }: Reading): Leaf[] {
  const published = (keys.ports ?? []).flatMap((entry) => {
    const address = 'value' in entry ? /^(\[.*\]|\d+(?:\.\d+){3}):/.exec(entry.value)?.[1] : entry.host_ip?.value;
    if (address && !LOCAL_ADDRESS.test(address))
      problems.push(warning('not-supported', entry.at, 'ports are published on 127.0.0.1, whatever the address'));
    if ('value' in entry) return values.each(entry, portOf);
    const { published: host, target, protocol, at } = entry;
    const written = { value: `${host?.value ?? ''}:${target?.value ?? ''}`, at };
    return values.translated(written, [host, target, protocol], (read) =>
      portOf(`${read(host)}:${read(target)}/${read(protocol) || 'tcp'}`),
    );
  });
  const exposed = (keys.expose ?? []).flatMap((each) => values.each(each, (text) => portOf(text).replace(/^any/, '')));
  return [...new Map([...published, ...exposed].map((port) => [port.value, port])).values()];
}

export function networksOf({ keys, key }: Reading): Leaf[] {
  if (keys.network_mode) return [];
  return keys.networks?.length ? keys.networks.map((entry) => entry.key) : [{ value: 'default', at: key.at }];
}

/** With `isLimited`, the build file says what the service may reach, in place of its networks. */
export function checkNetworks(reading: Reading, all: Reading[], isLimited: boolean): void {
  const { keys, values, problems } = reading;
  const own = networksOf(reading);
  const resources = own.map((name) => reading.resource('networks', name));
  if (isLimited) return;
  const remedy = 'To run it, give it "network: none" or "network: open" in a build file';
  const mode = values.fixed(keys.network_mode);
  if (keys.network_mode && mode === 'host') problems.push(unsupported('network_mode: host', keys.network_mode.at));
  else if (keys.network_mode && mode?.includes(':'))
    problems.push(error('not-supported', keys.network_mode.at, `a service cannot share another's network. ${remedy}`));

  const internal = resources.map((each) => values.flag(each?.internal));
  if (internal[0] && internal.every((each) => each?.value)) {
    const message = `"internal" is not supported, and ignoring it would let ${reading.key.value} reach the internet. ${remedy}`;
    problems.push(error('not-supported', internal[0].at, message));
  }
  for (const { external } of resources.flatMap((each) => each ?? []))
    if (external && (!('value' in external) || values.flag(external)?.value))
      problems.push(unsupported('external', external.at));
  const isApart = (other: Reading) => {
    const theirs = networksOf(other);
    return theirs.length > 0 && !theirs.some(({ value }) => own.some((name) => name.value === value));
  };
  const other = keys.networks?.length && all.find(isApart);
  if (other && own[0]) {
    const message = `all services share one network, so ${reading.key.value} and ${other.key.value} can reach each other`;
    problems.push(warning('not-supported', own[0].at, message));
  }
}
