import type { Leaf } from './located';
import type { Instance, Variable } from './model';
import { error, type Problem } from './problem';

/** What the client that asks brings: `--set` and its own environment. */
export interface Outside {
  set: Record<string, string>;
  env: Record<string, string | undefined>;
  home: string;
}

type Origin = 'build file' | '--set' | 'host' | '.env';
export interface Value {
  text: string;
  origin: Origin;
}

const WHOLE_REFERENCE = /^\$([A-Za-z_]\w*)$/;
const BRACED_REFERENCE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const ANY_REFERENCE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$([A-Za-z_]\w*)/g;

/** The names that a value of `envs` takes from outside. */
export function referencesIn(value: string): string[] {
  const whole = WHOLE_REFERENCE.exec(value)?.[1];
  return whole ? [whole] : [...value.matchAll(BRACED_REFERENCE)].map(([, name = '']) => name);
}

/** Replaces only the variables whose values stand in the build file, so the result is the same for everyone, and no secret. */
export function withLiterals(text: string, variables: Map<string, Variable>): string {
  return text.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, braced, bare) => {
    const value = variables.get(braced ?? bare)?.value.value;
    return value === undefined || referencesIn(value).length ? whole : value;
  });
}

/** The variables of one task or service, for one request. */
export class Scope {
  readonly values = new Map<string, Value>();
  /** Whether any value depends on the request, so that a result cannot be kept for the next one. */
  usedOutside = false;
  readonly #unset = new Set<string>();

  constructor(
    readonly declared: Map<string, Variable>,
    readonly place: { instance: Instance; root: Instance },
    readonly outside: Outside,
    readonly problems: Problem[],
  ) {
    for (const [name, variable] of declared) {
      const value = this.#evaluate(variable);
      if (value) this.values.set(name, value);
      else this.#unset.add(name);
    }
  }

  get env(): Record<string, string> {
    return Object.fromEntries([...this.values].map(([name, { text }]) => [name, text]));
  }

  /** hammerkit 1.5 gave every task its `.env`. An entry is passed on only where the task mentions it. */
  passMentioned(text: string): void {
    for (const [, name = ''] of text.matchAll(/\$\{?([A-Za-z_]\w*)/g)) {
      const entry = this.place.instance.dotenv.get(name);
      if (entry !== undefined && !this.declared.has(name)) this.values.set(name, { text: entry, origin: '.env' });
    }
  }

  /** A field with its variables replaced, once; undefined if one of them is not set. */
  substitute(field: Leaf): Leaf | undefined {
    if (!field.value.includes('$')) return field;
    this.passMentioned(field.value);
    let isComplete = true;
    const value = field.value.replace(ANY_REFERENCE, (whole, braced?: string, fallback?: string, bare?: string) => {
      const name = this.#declaredName(braced ?? bare ?? '');
      if (this.#unset.has(name)) isComplete = false;
      const found = this.values.get(name) ?? (braced ? this.lookUp(name, this.place.instance) : undefined);
      return (fallback !== undefined && !found?.text ? fallback : found?.text) ?? whole;
    });
    return isComplete ? { value, at: field.at } : undefined;
  }

  #declaredName(written: string): string {
    if (this.values.has(written) || this.declared.has(written)) return written;
    return [...this.declared.keys()].find((name) => name.toLowerCase() === written.toLowerCase()) ?? written;
  }

  #evaluate(variable: Variable): Value | undefined {
    const { value } = variable;
    const whole = WHOLE_REFERENCE.exec(value.value)?.[1];
    if (whole) return this.lookUp(whole, variable.scope) ?? this.#reportUnset(whole, variable);

    let origin: Origin = 'build file';
    let isComplete = true;
    const text = value.value.replace(BRACED_REFERENCE, (_, name: string, fallback?: string) => {
      const found = this.lookUp(name, variable.scope);
      if (fallback !== undefined && !found?.text) return fallback;
      if (!found) isComplete = !!this.#reportUnset(name, variable);
      else if (found.origin !== 'build file') origin = found.origin;
      return found?.text ?? '';
    });
    return isComplete ? { text, origin } : undefined;
  }

  lookUp(name: string, scope: Instance): Value | undefined {
    this.usedOutside = true;
    const { instance, root } = this.place;
    const own = (record: Outside['env']) => (Object.hasOwn(record, name) ? record[name] : undefined);
    const literal = (variables: Map<string, Variable>) => {
      const text = variables.get(name)?.value.value;
      return text === undefined || referencesIn(text).length ? undefined : text;
    };
    const candidates: [Origin, string | undefined][] = [
      ['--set', own(this.outside.set)],
      ['host', own(this.outside.env)],
      ['.env', instance.dotenv.get(name) ?? root.dotenv.get(name)],
      ['build file', literal(this.declared) ?? literal(scope.variables) ?? literal(root.variables)],
    ];
    for (const [origin, text] of candidates) if (text !== undefined) return { text, origin };
    return undefined;
  }

  #reportUnset(name: string, { value }: Variable): undefined {
    const message = `variable ${name} is not set. Export it, add it to .env, or pass --set ${name}=value`;
    this.problems.push(error('unset-variable', value.at, message));
    return undefined;
  }
}
