// Reads kubeconfig files by kubectl's rules. The library's reader drops keys that kubectl knows, such as `tokenFile`.

import fs from 'node:fs';
import path from 'node:path';
import yaml from 'js-yaml';
import { messageOf } from '../../../../schema/errors';
import { closest, didYouMean } from '../../../analysis/problem';
import { TaskEnd } from '../../../engine/runtime/task-end';

export interface ClusterEntry {
  server: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  extensions?: { name: string; extension: unknown }[] | null;
}

export interface ExecEntry {
  apiVersion?: string;
  command?: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  provideClusterInfo?: boolean;
}

export interface UserEntry {
  token?: string;
  tokenFile?: string;
  username?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  exec?: ExecEntry;
  'as-uid'?: string;
  'as-groups'?: string[] | null;
  'as-user-extra'?: Record<string, string[]> | null;
}

/** One context, with every path in it absolute. */
export interface KubeContext {
  cluster: ClusterEntry;
  user: UserEntry;
  namespace: string | undefined;
}

interface Bodies {
  context: { cluster?: string; user?: string; namespace?: string };
  cluster: Partial<ClusterEntry>;
  user: UserEntry;
}

/** The first file to define a name wins, and a path is relative to the file that holds it. */
export function readContext(files: string[], contextName: string): KubeContext {
  const present = files.filter((file) => fs.existsSync(file));
  if (!present.length) throw new TaskEnd('scheduling-failed', `there is no kubeconfig at ${files.join(' or ')}`);
  const documents = present.map((file) => ({ folder: path.dirname(file), content: parseFile(file) }));
  const entriesOf = <Kind extends keyof Bodies>(kind: Kind) =>
    documents.flatMap(({ folder, content }) => {
      const listed = content?.[`${kind}s`];
      return (Array.isArray(listed) ? listed : []).map((entry) => ({
        name: String(entry?.name),
        body: (entry?.[kind] ?? {}) as Bodies[Kind],
        folder,
      }));
    });

  const contexts = entriesOf('context');
  const context = contexts.find(({ name }) => name === contextName)?.body;
  const cluster = entriesOf('cluster').find(({ name }) => name === String(context?.cluster));
  const server = cluster?.body.server;
  if (!context || !cluster || typeof server !== 'string' || !server) {
    const hint = didYouMean(
      closest(
        contextName,
        contexts.map(({ name }) => name),
      ),
    );
    throw new TaskEnd(
      'scheduling-failed',
      `no context "${contextName}" with a cluster in ${present.join(', ')}.${hint}`,
    );
  }
  const url = server.includes('://') ? server : `https://${server}`;
  if (!URL.canParse(url))
    throw new TaskEnd('scheduling-failed', `the server of the cluster "${cluster.name}" in its kubeconfig is no URL`);
  const user = entriesOf('user').find(({ name }) => name === String(context.user));
  return {
    cluster: {
      ...withAbsolutePaths(cluster.body, cluster.folder, ['certificate-authority']),
      server: url.replace(/\/$/, ''),
    },
    user: user ? userIn(user.folder, user.body) : {},
    namespace: context.namespace ? String(context.namespace) : undefined,
  };
}

function userIn(folder: string, user: UserEntry): UserEntry {
  const { exec } = user;
  // A bare name is looked for in PATH.
  const isPath = typeof exec?.command === 'string' && path.basename(exec.command) !== exec.command;
  return {
    ...withAbsolutePaths(user, folder, ['tokenFile', 'client-certificate', 'client-key']),
    exec: exec && isPath ? withAbsolutePaths(exec, folder, ['command']) : exec,
  };
}

function withAbsolutePaths<T extends object>(entry: T, folder: string, keys: (keyof T)[]): T {
  const paths = keys.filter((key) => entry[key]).map((key) => [key, path.resolve(folder, String(entry[key]))]);
  return { ...entry, ...Object.fromEntries(paths) };
}

function parseFile(file: string): Record<string, unknown> | undefined {
  try {
    // `json` lets a repeated key pass.
    return yaml.load(fs.readFileSync(file, 'utf8'), { json: true }) as Record<string, unknown> | undefined;
  } catch (error) {
    // The parser's message quotes the file, which holds credentials.
    throw new TaskEnd('scheduling-failed', `cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
  }
}
