// Before a service starts, its user gets a name and its volumes. Only a process of its image knows that user, and the
// image may have no shell, so one init container lends BusyBox to a second. `fsGroup` would not do: it leaves a folder
// to root, so that Postgres cannot set its mode, and opens the files to their group, which Postgres refuses.

import type { V1PodSpec, V1SecurityContext } from '@kubernetes/client-node';
import { quoteForShell } from '../../../system/quote';
import { DATA_FOLDER } from '../pods/claims';
import { lendBusybox } from '../pods/pod-scripts';
import { HELPER, helperContainer, LOCKED, literal } from '../pods/pod-spec';
import { mainOf, NAME_USER, needsName, SETUP_FOLDER, SETUP_MOUNT, setupContainer, withSetup } from '../pods/user-names';

const CLAIMS = '/.swage-claims';
const TOOLS = `${SETUP_FOLDER}/tools`;
const SCRIPT = `${SETUP_FOLDER}/script`;
const NOBODY = 65534;

interface Setup {
  helperImage: string;
  /** The pod's volumes whose data is in a folder of the claim. */
  withFolder: Set<string>;
  assignsIds: boolean;
}

export function withServiceSetup(pod: V1PodSpec, { helperImage, withFolder, assignsIds }: Setup): V1PodSpec {
  const written = (mainOf(pod)?.volumeMounts ?? []).filter(
    ({ name, readOnly }) => /^volume-\d+$/.test(name) && !readOnly,
  );
  if (!written.length && !needsName(pod)) return pod;
  const mounts = written.map(({ name }) => ({ name, mountPath: `${CLAIMS}/${name}` }));
  const opening = written.map(({ name }) => (withFolder.has(name) ? openRoot : openUnused)(`${CLAIMS}/${name}`));
  const steps = [
    ...(needsName(pod) ? [NAME_USER] : []),
    ...written
      .filter(({ name }) => withFolder.has(name))
      .map(({ name, mountPath }) => makeFolder(`${CLAIMS}/${name}/${DATA_FOLDER}`, mountPath)),
    'exit 0',
  ];
  // A script's first line takes one argument, which is enough for a loader and its program.
  const lend = `${opening.join('\n')}
${lendBusybox(TOOLS)}
ln -sf busybox ${TOOLS}/sh; loader=$(ls ${TOOLS}/ld-* 2>/dev/null)
printf '#!%s\\nbusybox="%s"\\n%s\\n' "$loader ${TOOLS}/sh" "$loader ${TOOLS}/busybox" "$1" >${SCRIPT} && chmod -R a+rx ${SCRIPT} ${TOOLS}`;
  const lender = {
    ...helperContainer(helperImage, lend, [SETUP_MOUNT, ...mounts]),
    name: `${HELPER}-tools`,
    args: ['sh', literal(steps.join('\n'))],
    securityContext: { ...securityOfLender(pod, assignsIds), readOnlyRootFilesystem: true },
  };
  const env = [
    { name: 'LD_LIBRARY_PATH', value: TOOLS },
    { name: 'LD_PRELOAD', value: '' },
  ];
  return withSetup(pod, [lender, { ...setupContainer(pod, [SCRIPT], mounts), env }]);
}

/** Lets any user make the folder. No service sees this root; its mode is noted first, for the folder to take. */
function openRoot(root: string): string {
  return `if [ ! -e ${root}/${DATA_FOLDER} ]; then
  [ -s ${root}/.mode ] || stat -c %a ${root} >${root}/.mode; chmod a+rwx ${root} ${root}/.mode
elif [ ! -e ${root}/.mode ]; then ${openUnused(`${root}/${DATA_FOLDER}`)}
fi 2>/dev/null`;
}

/** For an older claim, which is mounted whole, and a folder that the node has made. Neither is touched once it has data. */
function openUnused(root: string): string {
  return `case $(ls -A ${root} 2>&1) in '' | lost+found) rmdir ${root}/lost+found; [ "$(stat -c %u ${root})" != 0 ] || chmod a+rwx ${root};; esac 2>/dev/null`;
}

/**
 * It belongs to the user that makes it. For root it goes, as on Docker, to the owner of the image's own folder. If it
 * cannot be made, the node makes it, and a service that only reads still starts.
 */
function makeFolder(folder: string, mountPath: string): string {
  return `[ -e ${folder} ] || {
  read -r mode <${folder.replace(DATA_FOLDER, '.mode')}
  $busybox mkdir -m "\${mode:-755}" ${folder} && $busybox chown "$($busybox stat -Lc %u:%g ${quoteForShell(mountPath)})" ${folder}
} 2>/dev/null`;
}

/** Root, unless the pod may not be. Then it has an `fsGroup` or storage that is open. */
function securityOfLender(pod: V1PodSpec, assignsIds: boolean): V1SecurityContext {
  const own = mainOf(pod)?.securityContext;
  if (assignsIds) return LOCKED;
  if (!(own?.runAsNonRoot ?? pod.securityContext?.runAsNonRoot)) return { ...LOCKED, runAsUser: 0 };
  return { ...LOCKED, runAsNonRoot: true, runAsUser: own?.runAsUser ?? pod.securityContext?.runAsUser ?? NOBODY };
}
