import type { Container } from 'dockerode';
import type { PortCheck } from '../../../analysis/resolved';
import type { Progress } from '../../../engine/runtime/progress';
import { logFailure } from '../../../system/cleanup';
import { IDLE } from '../container-spec';
import { launch } from '../launch';
import type { DockerParts } from '../parts';

/** Not every BusyBox has `-z`. */
const PORT_SCRIPT = 'nc -w 1 "$1" "$2" -e true 2>/dev/null';
/** The first status counts, so that a redirect to somewhere else passes. */
const HTTP_SCRIPT = `
said=$(wget -Y off -S -O /dev/null --header 'Accept: */*' "http://$1:$2$3" 2>&1 | grep -m 1 -e '^ *HTTP/' -e '^wget:')
echo $said
case $said in *HTTP/???' '[23]*) exit 0 ;; esac
exit 1`;

/**
 * Gives `poll` a container and a command that check a service's port. The service's image need not have any tools, its
 * address may be out of this machine's reach, and a published port accepts before the service does. So the check runs
 * in a helper that shares the service's network.
 */
export async function withPortCheck(
  { client, images }: DockerParts,
  service: { name: string; id: string; address: string },
  { port, path }: PortCheck,
  progress: Progress,
  poll: (helper: Container, command: string[]) => Promise<void>,
): Promise<void> {
  const image = await images.ensure(client.context.settings().helperImage, { pull: false }, progress);
  const spec = {
    ...IDLE,
    Image: image.id,
    Entrypoint: ['sh'],
    User: '65534',
    Labels: client.labels('check', service.name, 'run'),
    HostConfig: { CapDrop: ['ALL'], NetworkMode: `container:${service.id}` },
  };
  const helper = await launch(client, spec, progress);
  try {
    await poll(helper, ['sh', '-c', path ? HTTP_SCRIPT : PORT_SCRIPT, 'sh', service.address, String(port), path ?? '']);
  } finally {
    await client.remove(helper.id).catch(logFailure('removing the helper of a healthcheck'));
  }
}
