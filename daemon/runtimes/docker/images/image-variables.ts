import { extendAll } from '../../../analysis/variables/extension';
import type { Spec } from '../../../engine/runtime/spec';
import type { DockerParts } from '../parts';

/** What the engine gives a container whose image sets none. */
const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The variables that add to the image's values, made complete. */
export async function extendedVariables(
  { docker }: DockerParts['client'],
  image: string,
  { extensions }: Spec,
): Promise<Record<string, string>> {
  if (!Object.keys(extensions).length) return {};
  const { Config } = await docker.getImage(image).inspect();
  const own = Object.fromEntries((Config.Env ?? []).map((entry) => entry.split(/=(.*)/s, 2)));
  return extendAll(extensions, { PATH: DEFAULT_PATH, ...own });
}
