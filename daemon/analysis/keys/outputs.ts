// The `generates` and `reports` keys.

import path from 'node:path';
import type { Model, TaskDefinition } from '../model';
import { isWithin, portablePath } from '../paths';
import type { SourcePattern, SourceSet } from '../patterns/sources';
import {
  addPattern,
  isExcluded,
  isExclusion,
  isSource,
  literalPattern,
  patternCovers,
  sourcePattern,
} from '../patterns/sources';
import { warning } from '../problem';
import type { Output, Task } from '../resolved';
import type { Filled } from '../text/located';
import { listOf } from '../text/located';
import { parseEach } from '../variables/substitution';
import type { Scope } from '../variables/variables';
import { InvalidField } from './fields';

/** Brackets alone make no glob here, since folders such as `[id]` are named as they are. */
const GLOB = /[*?]|\{.*,.*\}/;
const XML = /\.xml$/i;
/** What tools keep in `node_modules` for themselves. */
const SCRATCH = /^\.(cache|vite|vite-temp|vitest|astro|tmp|mf)$/;
const HIDDEN = `${path.sep}.`;

export function resolveOutputs(
  model: Model,
  { fields, instance: { directory } }: TaskDefinition,
  scope: Scope,
): Pick<Task, 'outputs' | 'outputSet'> {
  const outputSet: SourceSet = { includes: [], excludes: [] };
  const reports = new Set<unknown>(fields.reports);
  const all = [...(fields.generates ?? []), ...listOf(fields.build?.digest), ...(fields.reports ?? [])];
  const outputs = all.flatMap((written) => {
    const isReport = reports.has(written);
    const options = 'path' in written ? written : { at: written.at, path: written };
    const parse = (filled: Filled): Output[] => {
      const { value: text, at, shown } = filled;
      if (isExclusion(text)) {
        addPattern(outputSet, sourcePattern(directory, filled));
        return [];
      }
      const pattern = GLOB.test(text)
        ? sourcePattern(directory, filled)
        : { ...literalPattern(directory, path.resolve(directory, text), at), shown };
      checkPlace(pattern, directory, model);
      if (portablePath(directory, pattern.base).split('/').includes('.git')) {
        scope.problems.push(
          warning('no-effect', at, `"${shown ?? text}" belongs to git, so it is never stored, restored or cleaned`),
        );
        return [];
      }
      const exported = fields.image ? (options.export?.value ?? (isReport ? 'always' : true)) : true;
      if (pattern.glob && !exported) throw new InvalidField(`is a glob, and "export: false" takes a folder`);
      if (exported) addPattern(outputSet, pattern);
      return [
        {
          path: pattern.base,
          pattern,
          at,
          isOptional: options.optional?.value ?? isReport,
          isRelocatable: options.relocatable?.value ?? isReport,
          isLazy: options.lazy?.value ?? false,
          isReport,
          isFolder: text.endsWith('/') && !pattern.glob,
          reset: options.resetOnChange?.value ?? false,
          export: exported,
        },
      ];
    };
    return parseEach(scope, [options.path], parse).flat();
  });
  return { outputs, outputSet };
}

function checkPlace({ base, glob }: SourcePattern, directory: string, model: Model): void {
  if (!glob && isWithin(base, directory))
    throw new InvalidField(`holds the task directory itself; name what is written in it`);
  if (!isWithin(directory, base) && !model.folders.some((folder) => isWithin(folder, base)))
    throw new InvalidField(`lies outside the workspace`);
}

/** A report that is named by itself is never an input, even where `src` covers it, as `src: [.]` does. */
export function excludeReports(sources: SourceSet, outputs: Output[]): void {
  for (const { isReport, pattern } of outputs)
    if (isReport && !pattern.glob && XML.test(pattern.base) && isSource(sources, pattern.base))
      addPattern(sources, { ...pattern, text: `!${pattern.text}`, isExclusion: true });
}

/** Of a folder, only the XML files are reports. */
export function isReportOf(
  { isReport, pattern }: Output,
  { path: file, kind }: { path: string; kind: string },
): boolean {
  if (!isReport || kind !== 'file' || !patternCovers(pattern, file)) return false;
  return XML.test(file) || file === pattern.base || !!pattern.glob?.matches(portablePath(pattern.base, file));
}

/** Whether a path that was found below an output is no part of it, whatever `generates` says. */
export function isNeverOutput(absolutePath: string): boolean {
  const name = path.basename(absolutePath);
  if (name[0] !== '.') return false;
  return name === '.git' || (SCRATCH.test(name) && path.basename(path.dirname(absolutePath)) === 'node_modules');
}

/** The output that a path is part of. */
export function outputHolding({ outputs, outputSet }: Task, absolutePath: string): Output | undefined {
  return outputs.find(({ pattern }) => {
    if (!patternCovers(pattern, absolutePath) || isExcluded(outputSet, pattern, absolutePath)) return false;
    if (!absolutePath.includes(HIDDEN, pattern.base.length - 1)) return true;
    for (let step = absolutePath; step.length > pattern.base.length; step = path.dirname(step))
      if (isNeverOutput(step)) return false;
    return true;
  });
}
