import type { CodeLens } from 'vscode-languageserver';
import { asText } from '../../schema/editor-text';
import { groupBy } from '../../schema/groups';
import { markedText } from '../../schema/status';
import { offersDebug } from '../analysis/keys/debug';
import type { Definition, Model } from '../analysis/model';
import type { Span } from '../analysis/problem';
import { fileOf, positionAt } from '../analysis/text/positions';
import { headOf, importedNamesIn } from './imported-names';
import type { Live } from './live';
import { rangeOf } from './uris';

/** A file that is included from several places gets lenses for each, up to this many. */
const MOST_INSTANCES = 3;
const STATUS_COMMANDS = ['', 'swage.showLog', 'swage.showContainerLog'];

interface Anchor {
  definition: Definition;
  at: Span;
  /** For its first lens, where the place does not say whose that is. */
  name: string | undefined;
  /** It shares its line, so it gets only its first lens and its status. */
  isCrowded?: boolean;
}

/** Each command takes `{ file, task }` or `{ file, service }`, where `file` is the root build file. */
export function lensesOf(
  model: Model,
  file: string,
  live: Live,
  { hasTerminals }: { hasTerminals: boolean },
): CodeLens[] {
  const rootFile = model.root.file.path;
  const lensesFor = ({ definition, at, name }: Anchor): CodeLens[] => {
    // The group over a matrix stands at the same place as its tasks.
    if (definition.kind === 'task' && (definition.isTemplate || definition.combination)) return [];
    const suffix = name ? ` ${asText(name)}` : '';
    const lens = (title: string, command: string): CodeLens => ({
      range: rangeOf(model, at),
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
  const isEssential = ({ command }: CodeLens, index: number) =>
    !index || STATUS_COMMANDS.includes(command?.command ?? '');
  return [...writtenAnchorsIn(model, file), ...importedAnchorsIn(model, file)].flatMap((anchor) =>
    anchor.isCrowded ? lensesFor(anchor).filter(isEssential) : lensesFor(anchor),
  );
}

function writtenAnchorsIn(model: Model, file: string): Anchor[] {
  const instances = model.instances.filter((instance) => instance.file.path === file).slice(0, MOST_INSTANCES);
  return instances
    .flatMap(({ tasks, services }) => [...tasks.values(), ...services.values()])
    .filter(({ imported }) => !imported)
    .map((definition) => ({
      definition,
      at: definition.key.at,
      name: instances.length > 1 ? definition.name : undefined,
    }));
}

/** Scripts, Compose services, the tasks of `turbo.json`, and overrides of one name. */
function importedAnchorsIn(model: Model, file: string): Anchor[] {
  const names = importedNamesIn(model).filter(({ written, role }) => written.at.file === file && role !== 'edge');
  const lines = groupBy(names, ({ written: { at } }) => [positionAt(fileOf(model, at), at.start).line]);
  return [...lines.values()].flatMap((line) =>
    line.flatMap(({ written: { at, value }, role, targets }) => {
      const definitions = role === 'key' ? [...targets].slice(0, MOST_INSTANCES) : [headOf(targets) ?? []].flat();
      return definitions.map((definition) => {
        // No key of the manifest is the install's.
        const isInstall = role === 'key' && !!definition.imported?.install;
        const isUnclear = isInstall || definitions.length > 1 || (role === 'configuration' && value.includes('*'));
        const name = isUnclear ? definition.name : line.length > 1 ? value : undefined;
        return { definition, at, name, isCrowded: isInstall || line.length > 1 };
      });
    }),
  );
}
