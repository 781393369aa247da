import fs from 'node:fs';
import { messageOf } from '../../../../schema/errors';
import type { Caller } from '../../../../schema/protocol';
import { layered } from '../../../../schema/variable-names';
import { tryOrUndefined } from '../../../system/async';
import { runProgram } from '../../../system/programs';
import type { ClusterEntry, ExecEntry } from './kubeconfig';

export interface Credential {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/** Runs a kubeconfig's credential plug-in, with the caller's variables and not the daemon's. */
export async function askPlugin(exec: ExecEntry, cluster: ClusterEntry, given: Caller['env']): Promise<Credential> {
  const { apiVersion, command, installHint } = exec;
  if (!command) throw new Error('its "exec" has no "command"');
  const spec = { interactive: false, cluster: exec.provideClusterInfo ? infoOn(cluster) : undefined };
  const env = layered(
    { ...given, ELECTRON_RUN_AS_NODE: undefined },
    Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
    { KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }) },
  );
  const printed = await runProgram(command, exec.args ?? [], { env }).catch((error) => {
    const isMissing = messageOf(error).startsWith(`${command} was not found`);
    throw isMissing && installHint ? new Error(`${command} was not found. ${installHint.trim()}`) : error;
  });
  // The parser's own error would quote the output, which may hold a token.
  const status: Credential | undefined = tryOrUndefined(() => JSON.parse(printed).status);
  if (!status?.token && !status?.clientCertificateData)
    throw new Error(`${command} printed no ExecCredential with a token or a certificate`);
  return status;
}

function infoOn(cluster: ClusterEntry): object {
  const authority = cluster['certificate-authority'];
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'certificate-authority-data': authority
      ? fs.readFileSync(authority, 'base64')
      : cluster['certificate-authority-data'],
    'proxy-url': cluster['proxy-url'],
    config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}
