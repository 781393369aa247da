import type { CodeLens } from 'vscode-languageserver';
import { asText } from '../../schema/editor-text';
import { markedText } from '../../schema/status';
import { offersDebug } from '../analysis/debug';
import type { Definition, Model } from '../analysis/model';
import type { Live } from './live';
import { rangeOf } from './uris';

/** A file that is included from several places gets lenses for each, up to this many. */
const MOST_INSTANCES = 3;

/** Each command takes `{ file, task }` or `{ file, service }`, where `file` is the root build file. */
export function lensesOf(
  model: Model,
  file: string,
  live: Live,
  { hasTerminals }: { hasTerminals: boolean },
): CodeLens[] {
  const instances = model.instances.filter((instance) => instance.file.path === file).slice(0, MOST_INSTANCES);
  const rootFile = model.root.file.path;
  const lensesFor = (definition: Definition): CodeLens[] => {
    const suffix = instances.length > 1 ? ` ${asText(definition.name)}` : '';
    const lens = (title: string, command: string): CodeLens => ({
      range: rangeOf(model, definition.key.at),
      command: {
        title,
        command: command && `swage.${command}`,
        arguments: [{ file: rootFile, [definition.kind]: definition.name }],
      },
    });
    const shell = hasTerminals && definition.fields.image ? [lens('Shell', 'shell')] : [];
    const debug = hasTerminals && offersDebug(definition) ? [lens('Debug', 'debug')] : [];
    if (definition.kind === 'service') {
      if (!hasTerminals) return [];
      const seen = live.serviceStatusOf(rootFile, definition.name);
      const [start, stop] = [lens(`Start${suffix}`, 'startService'), lens('Stop', 'stopService')];
      if (!seen || seen.tone === 'unknown') return [start, stop, ...debug, ...shell];
      const state = lens(asText(markedText(seen)), seen.isActive ? 'showContainerLog' : '');
      return seen.isActive
        ? [lens(`Restart${suffix}`, 'restartService'), stop, ...debug, ...shell, state]
        : [start, ...debug, state];
    }

    const status = live.statusOf(rootFile, definition.name);
    // A task that wanted an answer has read end-of-file, and failed.
    const mayWantKeys = hasTerminals && status?.tone === 'bad' && definition.fields.cmds?.length;
    const isTyped = definition.fields.interactive?.value || definition.fields.continuous?.value;
    const withKeys = mayWantKeys && !isTyped ? [lens('Run Interactively', 'runInteractively')] : [];
    const hasLog = hasTerminals && (status?.current || status?.last);
    return [
      ...(status?.isActive
        ? [lens(`Stop${suffix}`, 'stop')]
        : [lens(`Run${suffix}`, 'run'), lens('Watch', 'watch'), ...debug, ...withKeys]),
      ...shell,
      ...(status ? [lens(asText(markedText(status)), hasLog ? 'showLog' : '')] : []),
    ];
  };
  return instances.flatMap(({ tasks, services }) => [...tasks.values(), ...services.values()].flatMap(lensesFor));
}
