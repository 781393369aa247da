import { LIMITS } from './limits';
import type { Leaf } from './located';
import type { Instance, Variable } from './model';
import { error, type Problem, type Span } from './problem';
import { countsIn, declaredName, referencesIn, replaceReferences } from './references';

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

/** A value, or why there is none. */
type Outcome = Value | Set<Problem>;

/** Where a reference is looked up: among these variables, and in this instance's `.env`. */
interface View {
  variables: Map<string, Variable>;
  instance: Instance;
}

/** The variables of one task or service, for one request. */
export class Scope {
  readonly values = new Map<string, Value>();
  /** Whether any value depends on the request, so that a result cannot be kept for the next one. */
  usedOutside = false;
  readonly #unset = new Set<string>();
  /** Without it, a chain of `with` values could take exponential time. */
  #passed: Map<Variable, Outcome> | undefined;

  constructor(
    readonly declared: Map<string, Variable>,
    readonly place: { instance: Instance; root: Instance },
    readonly outside: Outside,
    readonly problems: Problem[],
    /** The variables that secrets set. Passing one on from `.env` would put its value into the key. */
    readonly secretNames: string[] = [],
  ) {
    for (const [name, variable] of declared) {
      const outcome = variable.isInput ? this.#evaluateInItsFile(variable) : this.#evaluate(variable, this.#view);
      if (outcome instanceof Set) {
        this.#unset.add(name);
        problems.push(...outcome);
      } else {
        this.values.set(name, outcome);
      }
    }
  }

  get env(): Record<string, string> {
    return Object.fromEntries([...this.values].map(([name, { text }]) => [name, text]));
  }

  /**
   * hammerkit 1.5 gave every task its `.env`. An entry is passed on only where the task mentions it, and as everywhere,
   * `--set` and the host come before it.
   */
  passMentioned(text: string): void {
    const { instance } = this.place;
    // Wider than a reference, because commands have the shell's forms too, such as `${NAME%.txt}`.
    for (const [, name = ''] of text.matchAll(/\$\{?([A-Za-z_]\w*)/g)) {
      const isSet = this.declared.has(name) || this.secretNames.includes(name);
      const value = instance.dotenv.has(name) && !isSet && this.lookUp(name);
      if (value) this.values.set(name, value);
    }
  }

  /** A field with its variables replaced, once; undefined if one of them is not set. */
  substitute(field: Leaf): Leaf | undefined {
    if (!field.value.includes('$')) return field;
    this.passMentioned(field.value);
    let isComplete = true;
    const value = replaceReferences(field.value, ({ name: written, isBraced, hasFallback }) => {
      const name = this.#nameOf(written);
      if (this.#unset.has(name)) isComplete = false;
      const found = this.values.get(name) ?? (isBraced ? this.lookUp(name) : undefined);
      return found?.text ?? (hasFallback ? '' : undefined);
    });
    return isComplete ? { value, at: field.at } : undefined;
  }

  /** For a text that is shown where a value from outside must not appear. */
  substituteShown(text: string): string {
    return replaceReferences(text, ({ name }) => {
      const value = this.values.get(this.#nameOf(name));
      return value?.origin === 'build file' ? value.text : undefined;
    });
  }

  /** What `${name}` stands for here, or with `isInput`, in a `with` that this file passes. */
  lookUp(name: string, { isInput }: Pick<Variable, 'isInput'> = {}): Value | undefined {
    const outcome = this.#find(name, this.#view, { scope: this.place.instance, isInput });
    return outcome instanceof Set ? undefined : outcome;
  }

  get #view(): View {
    return { variables: this.declared, instance: this.place.instance };
  }

  #nameOf(written: string): string {
    return this.values.has(written) ? written : declaredName(this.declared, written);
  }

  #evaluateInItsFile(variable: Variable): Outcome {
    const { scope: instance } = variable;
    this.#passed ??= new Map();
    const outcome = this.#passed.get(variable) ?? this.#evaluate(variable, { variables: instance.variables, instance });
    this.#passed.set(variable, outcome);
    return outcome;
  }

  #evaluate(variable: Variable, view: View): Outcome {
    const { value, at } = variable.value;
    const problems = new Set<Problem>();
    let origin: Origin = 'build file';
    let length = 0;
    const text = replaceReferences(value, (reference) => {
      if (!countsIn(value, reference)) return undefined;
      const found = this.#find(reference.name, view, variable) ?? new Set([unset(reference.name, at)]);
      if (found instanceof Set) {
        if (!reference.hasFallback) for (const problem of found) problems.add(problem);
        return '';
      }
      if (found.origin !== 'build file' && (found.text || !reference.hasFallback)) origin = found.origin;
      length += found.text.length;
      return length > LIMITS.valueLength ? '' : found.text;
    });
    if (length > LIMITS.valueLength)
      problems.add(error('limit', at, `references may add ${LIMITS.valueLength} characters to a value`));
    return problems.size ? problems : { text, origin };
  }

  #find(name: string, view: View, asker: Pick<Variable, 'scope' | 'isInput'>): Outcome | undefined {
    this.usedOutside = true;
    const { root } = this.place;
    const own = (record: Outside['env']) => (Object.hasOwn(record, name) ? record[name] : undefined);
    const candidates: [Origin, string | undefined][] = [
      ['--set', own(this.outside.set)],
      ['host', own(this.outside.env)],
      ['.env', view.instance.dotenv.get(name) ?? root.dotenv.get(name)],
    ];
    for (const [origin, text] of candidates) if (text !== undefined) return { text, origin };
    for (const variables of [view.variables, asker.scope.variables, root.variables]) {
      const variable = variables.get(name);
      if (!variable) continue;
      if (!referencesIn(variable.value.value).length) return { text: variable.value.value, origin: 'build file' };
      // References are followed only across `with`, which leads towards the root and so never in a circle.
      if (variable.isInput || asker.isInput) return this.#evaluateInItsFile(variable);
    }
    return undefined;
  }
}

function unset(name: string, at: Span): Problem {
  const message = `variable ${name} is not set. Export it, add it to .env, or pass --set ${name}=value`;
  return error('unset-variable', at, message);
}
