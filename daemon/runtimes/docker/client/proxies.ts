import path from 'node:path';
import type { Work } from '../../../analysis/resolved';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { readJson } from '../../../system/files';
import type { EngineAddress } from './engine-address';

const VARIABLES = {
  httpProxy: 'HTTP_PROXY',
  httpsProxy: 'HTTPS_PROXY',
  ftpProxy: 'FTP_PROXY',
  allProxy: 'ALL_PROXY',
  noProxy: 'NO_PROXY',
};

/**
 * What the docker command makes of `proxies` in its config.json, for containers and as build arguments: each variable
 * in both cases, from the entry for this engine's address, or else from `default`.
 */
export function configuredProxies({
  url,
  configFolder,
}: Pick<EngineAddress, 'url' | 'configFolder'>): Record<string, string> {
  const file = path.join(configFolder, 'config.json');
  const proxies = readJson<{ proxies?: Record<string, Record<string, unknown>> }>(file)?.proxies;
  const entry = proxies?.[url] ? url : 'default';
  // Docker reads these keys in any case.
  const given = new Map(Object.entries(proxies?.[entry] ?? {}).map(([key, value]) => [key.toLowerCase(), value]));
  return Object.fromEntries(
    Object.entries(VARIABLES).flatMap(([key, name]) => {
      const value = given.get(key.toLowerCase()) ?? '';
      if (typeof value !== 'string')
        throw new TaskEnd('scheduling-failed', `${file}: "${key}" of "${entry}" in "proxies" must be a string`);
      return value ? [name, name.toLowerCase()].map((each) => [each, value]) : [];
    }),
  );
}

/**
 * The same for a container. One with a network limit gets none, since the limit has a proxy of its own. No proxy could
 * reach the names in `direct`.
 */
export function proxiesFor(engine: EngineAddress, work: Work, direct: string[]): Record<string, string> {
  const proxies = work.allowedHosts ? {} : configuredProxies(engine);
  if (!direct.length || !Object.keys(proxies).length || proxies.NO_PROXY === '*') return proxies;
  const names = [...new Set([...(proxies.NO_PROXY?.split(',') ?? []), ...direct])].join();
  return { ...proxies, NO_PROXY: names, no_proxy: names };
}
