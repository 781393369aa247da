// The keys of the Compose specification: those that are honoured, and what becomes of the others.
import * as z from 'zod';
import { closest, didYouMean, error, type Problem, warning } from '../../problem';
import { type Located, readLocated } from '../../text/located';
import { isNull, type YamlNode } from '../../text/yaml-tree';

// Numbers and flags are texts too, since any of them may be a reference.
const text = z.string();
const texts = z.array(text);
const words = z.union([text, texts]);
const keys = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).partial();
const pairs = z.record(z.string().min(1, 'must not be empty'), text);
const amounts = keys({ cpus: text, memory: text });
const granted = z.array(z.union([text, keys({ source: text, target: text })]));
const ignored = z.unknown();

const service = keys({
  image: text,
  build: keys({
    context: text,
    dockerfile: text,
    target: text,
    args: pairs,
    tags: texts,
    network: text,
    platforms: texts,
    secrets: granted,
  }),
  platform: text,
  command: words,
  entrypoint: words,
  working_dir: text,
  user: text,
  environment: pairs,
  env_file: z.array(z.union([text, keys({ path: text, required: text })])),
  ports: z.array(
    z.union([
      text,
      keys({
        target: text,
        published: text,
        protocol: text,
        host_ip: text,
        name: ignored,
        mode: ignored,
        app_protocol: ignored,
      }),
    ]),
  ),
  expose: texts,
  volumes: z.array(
    z.union([
      text,
      keys({
        type: text,
        source: text,
        target: text,
        read_only: text,
        consistency: ignored,
        bind: keys({ create_host_path: ignored }),
        volume: keys({}),
      }),
    ]),
  ),
  tmpfs: texts,
  depends_on: z.record(z.string(), keys({ condition: text, required: text, restart: ignored })),
  links: texts,
  healthcheck: keys({
    test: words,
    interval: text,
    timeout: text,
    retries: text,
    start_period: text,
    start_interval: ignored,
    disable: text,
  }),
  secrets: granted,
  configs: granted,
  profiles: texts,
  container_name: text,
  hostname: text,
  extra_hosts: z.union([texts, pairs]),
  networks: z.record(z.string(), keys({ aliases: texts })),
  network_mode: text,
  labels: pairs,
  privileged: text,
  cap_add: texts,
  cap_drop: texts,
  read_only: text,
  security_opt: texts,
  init: text,
  stdin_open: text,
  tty: text,
  stop_signal: text,
  shm_size: text,
  restart: text,
  cpus: text,
  mem_limit: text,
  mem_reservation: text,
  scale: text,
  deploy: keys({ replicas: text, resources: keys({ limits: amounts, reservations: amounts }) }),
  extends: ignored,
});

const resource = keys({
  name: text,
  external: z.union([text, keys({ name: text })]),
  file: text,
  environment: text,
  internal: text,
  driver: text,
  labels: ignored,
  attachable: ignored,
});

export type ComposeService = Located<z.infer<typeof service>>;
/** An entry of the top level's `volumes`, `networks`, `secrets` or `configs`. */
export type Resource = Located<z.infer<typeof resource>>;

const list = (names: string) => names.trim().split(/\s+/);

/** Without them a container could do more than its file allows, would keep its data elsewhere, or would be another one. */
const ESSENTIAL = list(`
  runtime isolation userns_mode cgroup_parent credential_spec pids_limit pids volumes_from provider models pre_start
  post_start pre_stop use_api_socket subpath dockerfile_inline additional_contexts content`);

const DISPENSABLE = list(`
  annotations attach blkio_config cgroup cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime
  cpu_shares cpuset develop device_cgroup_rules devices dns dns_opt dns_search domainname external_links gpus group_add
  ipc label_file logging mac_address mem_swappiness memswap_limit oom_kill_disable oom_score_adj pid pull_policy
  pull_refresh_after stop_grace_period storage_opt sysctls ulimits uts`);

export function readService(name: string, node: YamlNode, problems: Problem[]): ComposeService {
  const isKnown = (key: string) => Object.hasOwn(service.shape, key) || key.startsWith('x-');
  const own = node.kind === 'map' ? node.pairs : [];
  for (const { key, value } of own.filter((pair) => !isKnown(pair.key.text))) {
    if (![...ESSENTIAL, ...DISPENSABLE].includes(key.text)) {
      const suggestion = closest(key.text, Object.keys(service.shape));
      problems.push(
        error('unknown-key', key.at, `unknown key "${key.text}".${didYouMean(suggestion)}`, { suggestion }),
      );
    } else if (!isNull(value)) problems.push(unsupported(key.text, key.at, ESSENTIAL.includes(key.text)));
  }
  const known = node.kind === 'map' ? { ...node, pairs: own.filter(({ key }) => isKnown(key.text)) } : node;
  return read(service, known, problems, `service "${name}"`, ESSENTIAL);
}

export function readResource(kind: string, node: YamlNode, problems: Problem[]): Resource {
  return read(resource, node, problems, `an entry of "${kind}"`, [
    ...ESSENTIAL,
    ...(kind === 'volumes' ? ['driver_opts'] : []),
  ]);
}

export function unsupported(what: string, at: Problem['at'], isEssential = false): Problem {
  return isEssential
    ? error('not-supported', at, `"${what}" is not supported, and ignoring it would change what runs`)
    : warning('not-supported', at, `"${what}" is not supported and has no effect`);
}

function read<T>(schema: z.ZodType<T>, node: YamlNode, problems: Problem[], label: string, essential: string[]) {
  const found: Problem[] = [];
  const fields = readLocated(schema, node, found, label) ?? { at: node.at };
  for (const problem of found) {
    const key = problem.code === 'unknown-key' ? /"(.*?)"/.exec(problem.message)?.[1] : undefined;
    if (key === undefined) problems.push(problem);
    else if (problem.suggestion && !essential.includes(key)) problems.push({ ...problem, severity: 'error' });
    else problems.push(unsupported(key, problem.at, essential.includes(key)));
  }
  return fields as Located<T>;
}
