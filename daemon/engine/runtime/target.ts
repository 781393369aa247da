import path from 'node:path';
import type { Caller } from '../../../schema/protocol';
import type { Environment, ForwardForm } from '../../analysis/resolved';
import { dockerConfigFolder } from '../../system/docker-logins';
import { readJson } from '../../system/files';

/** Where containers go: an environment, with the caller whose variables and files say how to reach it. */
export interface Target {
  environment: Environment;
  caller: Caller;
  sought?: Sought;
}

/** What a service means by name in a cluster, and that belongs to no checkout. It may decide the namespace. */
export type Sought = ForwardForm['selector'] | { type: 'release'; name: string };

/** The variables that say which engine or cluster is meant. */
export const TARGET_VARIABLES = /^(DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY)|CONTAINER_HOST|KUBECONFIG)$/;

/** Tells engines and clusters apart without contacting them, and without loading their runtime. */
export function addressOfTarget({ environment, caller }: Target): (string | undefined)[] {
  if (environment.kind === 'kubernetes') {
    const { context, kubeconfig = caller.env.KUBECONFIG } = environment.cluster;
    return ['kubernetes', context, ...(kubeconfig ? [kubeconfig] : [])];
  }
  return ['docker', environment.host || caller.env.DOCKER_HOST || dockerContextOf(caller)];
}

/** Undefined for the default context. */
export function dockerContextOf(caller: Caller): string | undefined {
  const context =
    caller.env.DOCKER_CONTEXT ||
    readJson<{ currentContext?: string }>(path.join(dockerConfigFolder(caller), 'config.json'))?.currentContext;
  return context && context !== 'default' ? context : undefined;
}
