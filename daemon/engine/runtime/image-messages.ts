// An engine quotes an image's name in its own words, so a name with a value from outside is put back as written here.
import { withoutImage } from '../../analysis/keys/image-names';
import type { Work } from '../../analysis/resolved';
import { listOf } from '../../analysis/text/located';
import { withLiterals } from '../../analysis/variables/references';
import { imageOf } from '../../cache/key';
import type { Progress } from './progress';

export class ImageMessages {
  readonly #names: { name: string; shown: string }[];

  /** For the image that this work runs in, and those that it builds. */
  constructor(work: Work) {
    const { fields, variables } = work.definition;
    const tags = work.kind === 'task' ? listOf(work.definition.fields.build?.tags) : [];
    const names = [imageOf(work), ...((work.kind === 'task' && work.build?.tags) || [])];
    this.#names = [fields.image, ...tags].flatMap((field, index) => {
      const [name, shown] = [names[index], field && withLiterals(field.value, variables)];
      return name && shown?.includes('$') ? { name, shown } : [];
    });
  }

  progress<P extends Progress>(progress: P): P {
    if (!this.#names.length) return progress;
    const { signal, activity, output } = progress as P & { output?: unknown };
    return { signal, output, activity: (text) => activity(this.#shown(text)) } as P & { output?: unknown };
  }

  /** For a `catch`. The error keeps its class, which says how the task ends. */
  readonly rethrow = (error: unknown): never => {
    const shown = error instanceof Error && this.#shown(error.message);
    if (shown && shown !== error.message) error.message = shown;
    throw error;
  };

  #shown(text: string): string {
    return this.#names.reduce((rest, { name, shown }) => withoutImage(rest, name, shown), text);
  }
}
