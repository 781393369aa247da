import { json } from 'node:stream/consumers';
import { type Api, asConnectionLost, hasStatus } from '../../client/api';
import { rootOf, type ServedKind } from '../discovery';

/** Windows takes 32767 characters in a command line. */
const MOST_CHARACTERS = process.platform === 'win32' ? 24_000 : 500_000;

/** The flags that fill a chart's `.Capabilities`, which is asked for `group/version` and `group/version/Kind`. */
export async function capabilityFlags(api: Api, signal?: AbortSignal): Promise<string[]> {
  const [{ gitVersion }, { groups }] = await Promise.all([
    api.call<{ gitVersion: string }>('/version', { signal }),
    api.call<{ groups: { versions: { groupVersion: string }[] }[] }>('/apis', { signal }),
  ]);
  const versions = ['v1', ...groups.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion))];
  const withKinds = await Promise.all(
    versions.map(async (version) => [version, ...(await kindsIn(api, version, signal))].join()),
  );
  const served = withKinds.join().length > MOST_CHARACTERS ? versions : withKinds;
  return [`--kube-version=${gitVersion}`, ...served.map((each) => `--api-versions=${each}`)];
}

async function kindsIn(api: Api, version: string, signal?: AbortSignal): Promise<string[]> {
  const ask = async () => {
    // A group whose own server is down, such as that of metrics, must not hold up every chart.
    const response = await api
      .open(rootOf(version), { signal })
      .catch((error) => (hasStatus(error, 403, 404, 503) ? undefined : Promise.reject(error)));
    return response ? ((await json(response).catch(asConnectionLost)) as { resources?: ServedKind[] }) : {};
  };
  const { resources = [] } = await api.retry(ask, signal);
  return resources.filter(({ name }) => !name.includes('/')).map(({ kind }) => `${version}/${kind}`);
}
