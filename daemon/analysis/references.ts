// How a text refers to variables: `$NAME`, `${NAME}` and `${NAME:-fallback}`.
import type { Variable } from './model';

export interface Reference {
  name: string;
  isBraced: boolean;
  hasFallback: boolean;
}

const REFERENCE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$([A-Za-z_]\w*)/g;

/** A reference for which `textOf` gives undefined stays as written, and an empty text gives way to its fallback. */
export function replaceReferences(text: string, textOf: (reference: Reference) => string | undefined): string {
  return text.replace(REFERENCE, (whole, braced?: string, fallback?: string, bare?: string) => {
    const found = textOf({ name: braced ?? bare ?? '', isBraced: !!braced, hasFallback: fallback !== undefined });
    return found === undefined ? whole : found || (fallback ?? '');
  });
}

/** In a value of `envs` or `with`, `$NAME` is a reference only if it is the whole value. */
export function countsIn(value: string, { name, isBraced }: Reference): boolean {
  return isBraced || value === `$${name}`;
}

/** The names that a value of `envs` or `with` refers to. */
export function referencesIn(value: string): string[] {
  const names: string[] = [];
  replaceReferences(value, (reference) => void (countsIn(value, reference) && names.push(reference.name)));
  return names;
}

/** Fields name variables without regard to case, and an exact match comes first. */
export function declaredName(variables: Map<string, Variable>, written: string): string {
  if (variables.has(written)) return written;
  return [...variables.keys()].find((name) => name.toLowerCase() === written.toLowerCase()) ?? written;
}

/** Replaces only the variables whose values stand in the build file, so the result is the same for everyone, and no secret. */
export function withLiterals(text: string, variables: Map<string, Variable>): string {
  return replaceReferences(text, ({ name }) => {
    const value = variables.get(declaredName(variables, name))?.value.value;
    return value === undefined || referencesIn(value).length ? undefined : value;
  });
}
