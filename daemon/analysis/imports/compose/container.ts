// What a Compose service runs, and how.

import { error, warning } from '../../problem';
import type { Entry, Leaf } from '../../text/located';
import { literal } from '../imported';
import { bytesOf, coresOf, countOf, millisecondsOf, wordsOf } from './grammars';
import { unsupported } from './keys';
import { type Fields, type Reading, withoutUnset } from './reading';

export function containerOf(reading: Reading): Fields {
  const { keys, values, problems, key } = reading;
  const fixedEach = (leaves: Leaf[] = []) => leaves.map((leaf) => literal(values.fixed(leaf), leaf.at));
  if (keys.restart && !/^(no|false)$/.test(values.fixed(keys.restart)))
    problems.push(
      warning('not-supported', keys.restart.at, 'on Docker, a service that ends is reported and not restarted'),
    );
  if (keys.platform && !keys.build) problems.push(unsupported('platform', keys.platform.at));
  const replicas = values.parsed(keys.deploy?.replicas ?? keys.scale, countOf);
  return {
    image: values.text(keys.image),
    cmd: commandOf(reading, keys.command),
    workdir: values.text(keys.working_dir),
    user: values.text(keys.user),
    envs: [...envFilesOf(reading), ...reading.variables(reading.node, 'environment', keys.environment)],
    healthcheck: healthcheckOf(reading),
    // A service of which none is wanted starts only when it is named.
    profiles: replicas?.value === 0 ? [literal(key.value, replicas.at)] : fixedEach(keys.profiles),
    replicas: replicas?.value ? replicas : undefined,
    resources: resourcesOf(reading),
    containerLabels: reading.variables(undefined, 'labels', keys.labels),
    privileged: values.flag(keys.privileged),
    capAdd: fixedEach(keys.cap_add),
    capDrop: fixedEach(keys.cap_drop),
    readOnly: values.flag(keys.read_only),
    noNewPrivileges: securityOf(reading),
    initProcess: values.flag(keys.init) ?? { value: false, at: key.at },
    openStdin: [values.flag(keys.stdin_open), values.flag(keys.tty)].find((flag) => flag?.value),
    stopSignal: values.text(keys.stop_signal),
    shmSize: values.parsed(keys.shm_size, bytesOf),
  };
}

export function commandOf({ values }: Reading, written: Leaf | Leaf[] | undefined): Leaf[] | undefined {
  return Array.isArray(written)
    ? written.flatMap((word) => values.each(word))
    : written && values.each(written, wordsOf);
}

function envFilesOf({ keys, values, problems, project }: Reading): Entry<Leaf>[] {
  const files = (keys.env_file ?? []).flatMap((entry) => {
    const { path: written, required } = 'value' in entry ? { path: entry, required: undefined } : entry;
    const file = written && project.source.dotenv(project.pathOf(values.fixed(written), written.at));
    if (!file && (values.flag(required)?.value ?? true))
      problems.push(error('missing-file', entry.at, `no file at "${written?.value ?? ''}"`));
    return file ?? [];
  });
  return files.flatMap((file, index) =>
    [...file.values()].map((entry) => ({
      key: literal(entry.name, entry.at),
      value: values.entry(entry, files.slice(0, index + 1).reverse()),
    })),
  );
}

/** Checks follow each other quickly, for as long as Compose would take to give up. */
function healthcheckOf(reading: Reading): Fields['healthcheck'] {
  const { keys, values, problems } = reading;
  const { healthcheck } = keys;
  if (!healthcheck) return undefined;
  const { test, at } = healthcheck;
  const [kind, ...words] = Array.isArray(test) ? test : test ? [literal('CMD-SHELL', test.at), test] : [];
  if (kind?.value === 'NONE' || values.flag(healthcheck.disable)?.value) return { at, image: { value: false, at } };
  if (kind && (!['CMD', 'CMD-SHELL'].includes(kind.value) || !words.length)) {
    problems.push(error('invalid-value', kind.at, '"test" is NONE, or CMD or CMD-SHELL and then a command'));
    return undefined;
  }
  const duration = (leaf: Leaf | undefined, usual: number) => values.parsed(leaf, millisecondsOf)?.value || usual;
  const [interval, attempt] = [duration(healthcheck.interval, 30_000), duration(healthcheck.timeout, 30_000)];
  const retries = values.parsed(healthcheck.retries, countOf)?.value || 3;
  const shell = kind?.value === 'CMD-SHELL' ? ['/bin/sh', '-c'].map((word) => literal(word, kind.at)) : [];
  return {
    at,
    ...(kind ? { cmd: [...shell, ...(commandOf(reading, words) ?? [])] } : { image: { value: true, at } }),
    timeout: literal(`${duration(healthcheck.start_period, 0) + interval * retries + attempt}ms`, at),
    attemptTimeout: literal(`${attempt}ms`, at),
    interval: literal(`${interval}ms`, at),
    retries: { value: retries, at },
  };
}

function resourcesOf({ keys, values, key: { at } }: Reading): Fields['resources'] {
  const { limits, reservations } = keys.deploy?.resources ?? {};
  const unlessZero = (amount: Leaf | undefined) => (Number(amount?.value) ? amount : undefined);
  const amounts = (cores: Leaf | undefined, size: Leaf | undefined) => {
    const [cpus, memory] = [unlessZero(values.parsed(cores, coresOf)), unlessZero(values.parsed(size, bytesOf))];
    return cpus || memory ? withoutUnset({ at, cpus, memory }) : undefined;
  };
  const resources = {
    limits: amounts(limits?.cpus ?? keys.cpus, limits?.memory ?? keys.mem_limit),
    requests: amounts(reservations?.cpus, reservations?.memory ?? keys.mem_reservation),
  };
  return resources.limits || resources.requests ? withoutUnset({ at, ...resources }) : undefined;
}

function securityOf({ keys, values, problems }: Reading): Leaf<boolean> | undefined {
  let noNewPrivileges: Leaf<boolean> | undefined;
  for (const option of keys.security_opt ?? []) {
    const text = values.fixed(option);
    if (/^no-new-privileges([:=](true|false))?$/.test(text))
      noNewPrivileges = { value: !text.endsWith('false'), at: option.at };
    // An option that lifts a restriction is safe to ignore.
    else problems.push(unsupported(option.value, option.at, !/[:=](unconfined|disable)$/.test(text)));
  }
  return noNewPrivileges;
}
