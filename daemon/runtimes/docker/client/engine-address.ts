import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import type { DockerOptions } from 'dockerode';
import type { Caller } from '../../../../schema/protocol';
import { dockerContextOf } from '../../../engine/runtime/target';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { dockerConfigFolder } from '../../../system/docker-logins';
import { readJson } from '../../../system/files';
import { sha256 } from '../../../system/hash';
import { sshArguments } from './ssh';

export interface EngineAddress {
  url: string;
  /** Whether the engine sees this machine's files, so that they can be mounted. */
  isLocal: boolean;
  configFolder: string;
  options: DockerOptions;
  /** The arguments of the ssh that leads to it. */
  ssh?: string[];
  /** They lead the `docker` command to it, whatever else is set. */
  variables: Record<string, string | undefined>;
}

/** In the order of the `docker` command, which dockerode does not follow; then the sockets of rootless engines. */
export function findEngine(host: string | undefined, caller: Caller): EngineAddress {
  const { env, home } = caller;
  const configFolder = dockerConfigFolder(caller);
  const explicit = host || env.DOCKER_HOST;
  if (explicit) {
    const certificates =
      env.DOCKER_TLS_VERIFY || env.DOCKER_CERT_PATH ? env.DOCKER_CERT_PATH || configFolder : undefined;
    return engineAt(explicit, configFolder, certificates);
  }
  const context = dockerContextOf(caller);
  if (context) {
    const folderOf = (part: string) => path.join(configFolder, 'contexts', part, sha256(context));
    const url = readJson<{ Endpoints?: { docker?: { Host?: string } } }>(path.join(folderOf('meta'), 'meta.json'))
      ?.Endpoints?.docker?.Host;
    if (!url)
      throw new TaskEnd('scheduling-failed', `there is no Docker context "${context}". See "docker context ls"`);
    const certificates = path.join(folderOf('tls'), 'docker');
    return engineAt(url, configFolder, fs.existsSync(certificates) ? certificates : undefined);
  }
  if (process.platform === 'win32') return engineAt('npipe:////./pipe/docker_engine', configFolder, undefined);
  const sockets = [
    '/var/run/docker.sock',
    path.join(home, '.docker/run/docker.sock'),
    ...(env.XDG_RUNTIME_DIR
      ? ['docker.sock', 'podman/podman.sock'].map((name) => path.join(env.XDG_RUNTIME_DIR ?? '', name))
      : []),
    '/run/podman/podman.sock',
    path.join(home, '.local/share/containers/podman/machine/podman.sock'),
  ];
  return engineAt(`unix://${sockets.find((socket) => fs.existsSync(socket)) ?? sockets[0]}`, configFolder, undefined);
}

function engineAt(url: string, configFolder: string, certificates: string | undefined): EngineAddress {
  // The library fills whatever is left out from the daemon's own variables.
  const blank = {
    socketPath: undefined,
    host: undefined,
    port: undefined,
    ca: undefined,
    cert: undefined,
    key: undefined,
  };
  const variables = {
    DOCKER_HOST: url,
    DOCKER_CONFIG: configFolder,
    DOCKER_CONTEXT: undefined,
    DOCKER_TLS: undefined,
    DOCKER_TLS_VERIFY: undefined,
    DOCKER_CERT_PATH: undefined,
  };
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/.exec(url)?.[1];
  if (socketPath) {
    // An engine that shuts down goes on answering over open connections, and calls its networks missing.
    const options = { ...blank, protocol: 'http' as const, socketPath, agent: new http.Agent({ keepAlive: false }) };
    return { url, configFolder, isLocal: true, variables, options };
  }

  const full = url.includes('://') ? url : `tcp://${url}`;
  const invalid = new TaskEnd('scheduling-failed', `"${url}" is not the address of a Docker engine`);
  if (!URL.canParse(full)) throw invalid;
  const parsed = new URL(full);
  const { protocol, hostname, port } = parsed;
  if (protocol === 'ssh:') {
    const ssh = sshArguments(parsed);
    if (!ssh) throw invalid;
    return {
      url,
      configFolder,
      isLocal: false,
      ssh,
      variables,
      options: { ...blank, protocol: 'http', host: 'docker' },
    };
  }
  const pem = (name: string) => {
    const file = certificates && path.join(certificates, `${name}.pem`);
    return file && fs.existsSync(file) ? fs.readFileSync(file) : undefined;
  };
  const options: DockerOptions = {
    ...blank,
    protocol: certificates ? 'https' : 'http',
    host: hostname,
    port: port || (certificates ? 2376 : 2375),
    ca: pem('ca'),
    cert: pem('cert'),
    key: pem('key'),
  };
  const tls = certificates ? { DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH: certificates } : {};
  return {
    url,
    configFolder,
    isLocal: ['localhost', '127.0.0.1', '[::1]'].includes(hostname),
    variables: { ...variables, ...tls, DOCKER_HOST: `tcp://${hostname}:${options.port}` },
    options,
  };
}
