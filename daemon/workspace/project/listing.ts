import type { Listing } from '../../../schema/reports';
import { allDefinitions } from '../../analysis/analyse';
import { shownDeps } from '../../analysis/graph';
import { offersDebug } from '../../analysis/keys/debug';
import { runnerOf } from '../../analysis/keys/runner';
import type { Definition, Model } from '../../analysis/model';
import { resolve, scopeOf } from '../../analysis/resolve';
import type { Service } from '../../analysis/resolved';
import { type Selection, select } from '../../analysis/select';
import { shownImageOf } from '../../analysis/shown';
import { listOf } from '../../analysis/text/located';
import { diagnosticsOf, locationOf } from '../../analysis/text/positions';
import { referencesOf, withLiterals } from '../../analysis/variables/references';
import type { Outside } from '../../analysis/variables/variables';

/** What `swage ls` and the editor's tree show. */
export function listingOf(model: Model, selection: Selection, outside: Outside): Listing {
  const depsOf = shownDeps();
  const describe = (definition: Definition) => {
    const work = resolve(model, definition, outside);
    return {
      name: definition.name,
      prefix: definition.instance.prefix,
      description: work.description,
      image: shownImageOf(definition),
      deps: [...depsOf(definition)].map(({ name }) => name),
      needs: [...new Set(definition.needs.map(({ target }) => target.name))],
      labels: Object.fromEntries(definition.labels),
      debuggable: offersDebug(definition),
      directory: work.directory,
      location: locationOf(model, definition.key.at),
    };
  };
  const problems = [
    ...model.problems,
    ...model.importProblems,
    ...allDefinitions(model).flatMap((definition) => resolve(model, definition, outside).problems),
  ];
  const diagnostics = diagnosticsOf(
    model,
    problems.filter(({ code }) => code !== 'unset-variable'),
  );
  return {
    tasks: select(model, 'task', selection).map((task) => ({
      ...describe(task),
      continuous: task.fields.continuous?.value ?? false,
      interactive: task.fields.interactive?.value ?? false,
      hasReports: !!task.fields.reports?.length,
      runner: runnerOf(task)?.value,
      builds:
        task.fields.build && listOf(task.fields.build.tags).map(({ value }) => withLiterals(value, task.variables)),
      variables: [...new Set([...task.variables.values()].flatMap(referencesOf).map(({ name }) => name))],
    })),
    services: select(model, 'service', { ...selection, names: undefined }).map((service) => ({
      ...describe(service),
      deploys: service.fields.helm ? 'helm' : service.fields.manifests && 'manifests',
      ...importedImageOf(resolve(model, service, outside), outside, model),
      ports: resolve(model, service, outside).ports.map(({ at: _, ...port }) => port),
      profiles: service.fields.profiles?.map(({ value }) => value),
    })),
    environments: [...model.environments].map(([name, { kind }]) => ({ name, kind })),
    diagnostics,
    loads: diagnostics.every(
      ({ severity, code }) => severity !== 'error' || code === 'cycle' || code === 'not-supported',
    ),
  };
}

function importedImageOf(
  { definition, form }: Service,
  outside: Outside,
  model: Model,
): { image?: string; shownImage?: string } {
  const { image } = definition.fields;
  if (!image?.fill || form.type !== 'container') return {};
  return { image: form.image, shownImage: scopeOf(model, definition, outside).substitute(image)?.shown };
}
